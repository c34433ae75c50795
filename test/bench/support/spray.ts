/** node --expose-gc spray.ts VALKEY_URL up|down: one write from each of a million addresses. Prints JSON. */
import { createLimiter } from "../../../middleware/index.ts";
import { drive } from "./samples.ts";
import { limiterEnv, nthAddress, PATIENT } from "./valkey.ts";

const [STRETCH, STRETCHES] = [20_000, 50];
/** Nothing expires during the run. */
const RULE = { limit: 100, window: "1h" };
const [url, state] = process.argv.slice(2);
let wasDown = false;
const options = {
  env: limiterEnv(url),
  timeout: PATIENT,
  onEvent(event) {
    wasDown ||= event.type === "store-down";
  },
};

const limiter = createLimiter({ ...options, limits: { writeIp: RULE } });
await limiter.ready();
// Bare objects, because building a Request takes longer than deciding it.
const write = (address) => ({ method: "POST", url: "/x", headers: new Map([["x-real-ip", address]]) });

function retained() {
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

// Node loads Response on first use, which is not the limiter's memory.
await new Response("").text();
const before = retained();
const stretches = [];
for (let sent = 0; sent < STRETCH * STRETCHES; ) {
  let refused = 0;
  const ms = await drive(STRETCH, 64, async () => {
    if (await limiter.guard(write(nthAddress(sent++)))) refused += 1;
  });
  stretches.push({ refused, micros: (ms * 1000) / STRETCH });
}
if (wasDown !== (state === "down")) throw new Error(`Valkey was meant to be ${state} throughout.`);
console.log(JSON.stringify({ retainedBytes: retained() - before, stretches }));
await limiter.close();
