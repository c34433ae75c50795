import { Failure } from "../terminal/failure.ts";

/** Ctrl-C, a CI job's cancellation, and a closed terminal. */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** npx passes on the signal that the terminal has sent to both. */
const ECHO_MS = 250;

/** Keeps a signal from ending the process, so that a deploy ends in order. */
export class Interruption {
  count = 0;
  readonly #listeners = new Set<() => void>();

  constructor() {
    let last = -Infinity;
    const hear = () => {
      if (performance.now() - last < ECHO_MS) return;
      last = performance.now();
      this.count += 1;
      for (const listener of this.#listeners) listener();
    };
    for (const signal of SIGNALS) process.on(signal, hear);
  }

  /** Calls `listener` at each signal until `work` ends, and at once if one has come. */
  async during<T>(work: Promise<T>, listener: () => void): Promise<T> {
    this.#listeners.add(listener);
    if (this.count > 0) listener();
    return work.finally(() => this.#listeners.delete(listener));
  }

  /** For work that changes nothing, and so can be walked away from. */
  unless<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const leave = () => reject(new Failure("Interrupted. Nothing was changed."));
      this.during(work, leave).then(resolve, (error) => (this.count > 0 ? leave() : reject(error)));
    });
  }
}
