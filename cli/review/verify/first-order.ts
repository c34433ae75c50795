/** A deploy does not wait for its certificates, so one that is verified at once may still be ordering them. */
import { setTimeout as sleep } from "node:timers/promises";
import { acmeOf } from "../../../stacks/components/edge.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { poll } from "../../system/poll.ts";
import { type Destination, servesPlaceholder } from "./probe.ts";

const HTTP_CHALLENGE_MS = 60_000;
/** The record has to spread first. */
const DNS_CHALLENGE_MS = 180_000;
const PAUSE_MS = 1000;

/** Whatever is served when the time is up is then judged. */
export async function awaitFirstOrders(
  environment: Environment,
  urls: readonly URL[],
  via?: Destination,
): Promise<void> {
  const tls = acmeOf(environment);
  if (!tls) return;
  let pending = urls;
  const haveCome = async () => {
    const lacks = await Promise.all(pending.map((url) => servesPlaceholder(url, via)));
    pending = pending.filter((_, index) => lacks[index]);
    return pending.length === 0;
  };
  if (await haveCome()) return;
  // A guest does not know which challenge its owner uses.
  const timeoutMs = tls.dns || environment.join ? DNS_CHALLENGE_MS : HTTP_CHALLENGE_MS;
  const names = pending.map(({ hostname }) => hostname).join(", ");
  console.error(`Waiting up to ${timeoutMs / 1000} s for the first certificate of ${names}`);
  await poll(timeoutMs, () => sleep(PAUSE_MS).then(haveCome));
}
