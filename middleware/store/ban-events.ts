import { BANS_KEY, type Bans } from "./bans.ts";
import type { Subscriber } from "./block-events.ts";

const ASK_EVERY_MS = 1000;

/** Keeps `bans` up to date: by events or, while there is no subscription or an exchange has failed, by asking. */
export function followBans(bans: Bans): Subscriber & { close(): void } {
  let isSubscribed = false;
  let isBehind = false;
  const sync = async () => {
    isBehind = !(await bans.sync());
  };
  const timer = setInterval(() => (isBehind || !isSubscribed) && sync(), ASK_EVERY_MS).unref();
  return {
    setSubscribed(isNow) {
      isSubscribed = isNow;
      if (isNow) void sync();
    },
    onBlockEvent: (key) => void (key === BANS_KEY && sync()),
    close: () => clearInterval(timer),
  };
}
