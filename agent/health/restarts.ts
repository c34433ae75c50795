/** Which containers keep restarting, from marks that change whenever a program starts anew. */

/** One restart may be an operator's. Two in this long are a fault. */
const WITHIN_SECONDS = 15 * 60;
/** It counts as restarting for this long after the last. */
const LATELY_SECONDS = 90;

export interface Start {
  readonly group: string;
  /** Tells the containers of a group apart. */
  readonly hostname?: string;
  readonly started: string;
}

export class Restarts {
  readonly #known = new Map<string, { group: string; started: string; seen: number; restarts: number[] }>();

  /** Takes what is running now, and returns the groups that keep restarting. */
  judge(running: readonly Start[], now: number, isPlanned: boolean): string[] {
    for (const { group, hostname, started } of running) {
      const key = `${group} ${hostname}`;
      const before = this.#known.get(key);
      const restarts = before?.restarts.filter((at) => now - at < WITHIN_SECONDS) ?? [];
      if (before && before.started !== started && !isPlanned) restarts.push(now);
      this.#known.set(key, { group, started, seen: now, restarts });
    }
    for (const [key, { seen }] of this.#known) if (now - seen > WITHIN_SECONDS) this.#known.delete(key);
    return [...this.#known.values()]
      .filter(({ restarts }) => restarts.length >= 2 && restarts.some((at) => now - at < LATELY_SECONDS))
      .map(({ group }) => group);
  }
}
