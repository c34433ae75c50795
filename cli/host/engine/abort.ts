/** Stops work on the engine without passing a signal through every function that it calls. */
import { AsyncLocalStorage } from "node:async_hooks";
import { setMaxListeners } from "node:events";
import type Docker from "dockerode";

const current = new AsyncLocalStorage<AbortSignal>();

/** Once `signal` aborts, this rejects, and so does every request that `work` has made or goes on to make. */
export function abortable<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  setMaxListeners(0, signal);
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason));
    current.run(signal, work).then(resolve, reject);
  });
}

/** For work that a step begins, and that must outlast that step. */
export const unabortable = <T>(work: () => T): T => current.exit(work);

/** For a program that such work starts. */
export const currentSignal = () => current.getStore();

export function heedingAborts(docker: Docker): Docker {
  const dial = docker.modem.dial.bind(docker.modem);
  docker.modem.dial = (options, callback) => {
    const signal = currentSignal();
    if (signal?.aborted) return callback?.(signal.reason, null);
    dial({ ...options, abortSignal: options.abortSignal ?? signal }, callback);
  };
  return docker;
}
