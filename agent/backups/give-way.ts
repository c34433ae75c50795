/** A backup must not read the data while a migration or a restore changes it, nor hold either up. */
import { closeSync, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isHeld, STATE } from "./state.ts";

const WATCH_MS = 200;

/** Runs `act` with a signal that is aborted, with its error, as soon as `check` throws. */
export async function watching<T>(
  signal: AbortSignal,
  check: () => void,
  act: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  check();
  const watch = new AbortController();
  const timer = setInterval(() => {
    try {
      check();
    } catch (error) {
      watch.abort(error);
    }
  }, WATCH_MS);
  try {
    return await act(AbortSignal.any([signal, watch.signal]));
  } catch (error) {
    throw watch.signal.aborted ? watch.signal.reason : error;
  } finally {
    clearInterval(timer);
  }
}

class Held extends Error {}

/** It opens its own pipe first and looks at the hold second, as the holder does the other way round, so both cannot go on. */
export async function givingWay<T>(
  signal: AbortSignal,
  read: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const check = () => {
    if (isHeld(STATE.hold)) throw new Held();
  };
  for (;;) {
    const reading = openSync(STATE.reading, "r+");
    try {
      return await watching(signal, check, read);
    } catch (error) {
      if (!(error instanceof Held)) throw error;
    } finally {
      closeSync(reading);
    }
    console.log("Giving way to a migration or a restore. The backup starts once that has ended.");
    while (isHeld(STATE.hold)) await sleep(1000, undefined, { signal });
  }
}
