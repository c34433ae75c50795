/** For what happens to a deployment once and cannot be undone, such as its first deploy or an upgrade. */
import { test } from "vitest";

const STEP_TIMEOUT_MS = 300_000;

/** Calls `make` when it is first needed, and gives every caller that outcome. */
export function lazily(make) {
  let made;
  return () => (made ??= make());
}

/**
 * Gives `step`, which declares a test that first takes the earlier steps, unless they have been taken.
 * It returns a function by which any other test gets that far. Declare a story's steps in one block:
 * vitest reads a nested `describe` last.
 *
 * @example
 * const step = story();
 * const upgraded = step("an upgrade keeps the data", async () => {});
 * test("the edge limits connections", async () => { await upgraded(); });
 */
export function story() {
  const steps = [];
  return (name, run) => {
    const previous = steps.at(-1);
    const take = lazily(async () => {
      await previous?.();
      await run();
    });
    // A failure belongs to the step's own test. What follows may still have something to tell.
    const reach = lazily(() => take().catch((error) => console.warn(`"${name}" failed: ${error.message}`)));
    steps.push(reach);
    test(name, { timeout: steps.length * STEP_TIMEOUT_MS }, () => take());
    return reach;
  };
}
