import { setTimeout as sleep } from "node:timers/promises";

// Docker kills a container ten seconds after asking it to stop.
const GRACE_MS = 8_000;

/** Exits once the work in hand is finished. As a container's first process, Node ignores these signals by default. */
export function onStop(finish: () => Promise<unknown>): void {
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.once(signal, async () => {
      await Promise.race([finish(), sleep(GRACE_MS)]);
      process.exit(0);
    });
  }
}
