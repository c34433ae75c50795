import { setTimeout as sleep } from "node:timers/promises";

/** Asks until the answer is true, and says whether that came in time. The pauses start short and grow. */
export async function poll(timeoutMs: number, isDone: () => Promise<boolean>): Promise<boolean> {
  const started = performance.now();
  while (!(await isDone())) {
    const elapsed = performance.now() - started;
    if (elapsed >= timeoutMs) return false;
    await sleep(Math.min(1000, 50 + elapsed / 20));
  }
  return true;
}
