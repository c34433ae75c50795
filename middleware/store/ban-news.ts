import { BANS_KEY, type Bans } from "./bans.ts";
import type { Audience } from "./news.ts";

const ASK_EVERY_MS = 1000;

/** Keeps `bans` up to date: by the news or, while there is none or an exchange has failed, by asking. */
export function followBans(bans: Bans): Audience & { close(): void } {
  let hasNews = false;
  let isBehind = false;
  const sync = async () => {
    isBehind = !(await bans.sync());
  };
  const timer = setInterval(() => (isBehind || !hasNews) && sync(), ASK_EVERY_MS).unref();
  return {
    hearsNews(hears) {
      hasNews = hears;
      if (hears) void sync();
    },
    hear: (key) => void (key === BANS_KEY && sync()),
    close: () => clearInterval(timer),
  };
}
