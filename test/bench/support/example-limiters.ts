/** Takes the place of `firsthop/start` in a copy of the example. LIMITER says which limiter that process uses. */
import { limitRequests as firsthop } from "firsthop/start";
import { Redis } from "ioredis";
import { PEERS } from "./peers.ts";
import { callers } from "./server/auth.ts";

function peer(name) {
  const client = new Redis(process.env.VALKEY_URL, { enableAutoPipelining: true });
  let admits;
  PEERS[name](client, name, JSON.parse(process.env.PEER_RULE)).then((opened) => {
    admits = opened;
  });
  return async ({ request, next }) => {
    if (!request.url.includes("/api/")) return next();
    // The handler reuses this look-up, as it does firsthop's.
    const { user } = await callers.of(request);
    if (await admits(user?.id ?? request.headers.get("x-real-ip"))) return next();
    throw new Response(null, { status: 429 });
  };
}

export function limitRequests(limiter) {
  const name = process.env.LIMITER;
  if (name === "firsthop") return firsthop(limiter);
  if (name === "no limiter") return ({ next }) => next();
  if (name === "no limiter, in bursts") return ({ next }) => new Promise(setImmediate).then(() => next());
  return peer(name);
}
