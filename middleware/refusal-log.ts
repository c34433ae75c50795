import type { Refusal } from "./events.ts";

export const SAMPLE_PERIOD_MS = 10_000;
export const KEYS_PER_PERIOD = 10;

interface Sample {
  readonly keys: Set<string>;
  total: number;
}

/**
 * Refusals as JSON lines. In each period a rule logs its first few distinct keys, so that one flooder
 * hides nobody else, and then one line that counts the rest.
 */
export class RefusalLog {
  readonly #samples: Record<Refusal["type"], Map<string, Sample>> = {
    refused: new Map(),
    "shadow-refused": new Map(),
  };
  #timer: NodeJS.Timeout | undefined;

  add({ type, rule, key, retryAfter }: Refusal): void {
    let sample = this.#samples[type].get(rule);
    if (!sample) {
      sample = { keys: new Set(), total: 0 };
      this.#samples[type].set(rule, sample);
      this.#timer ??= setTimeout(() => this.flush(), SAMPLE_PERIOD_MS).unref();
    }
    sample.total++;
    if (sample.keys.size >= KEYS_PER_PERIOD || sample.keys.has(key)) return;
    sample.keys.add(key);
    const message = `${rule} is over its limit${type === "refused" ? "" : ", in shadow mode"}.`;
    write({ event: type, rule, key, retryAfter, message });
  }

  /** Ends the period. */
  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [type, byRule] of Object.entries(this.#samples)) {
      for (const [rule, { keys, total }] of byRule) {
        const count = total - keys.size;
        if (count > 0) write({ event: `${type}-unlogged`, rule, count, message: `${rule}: ${count} more.` });
      }
      byRule.clear();
    }
  }
}

function write(fields: object): void {
  console.warn(JSON.stringify({ time: new Date(), level: "warn", source: "firsthop", ...fields }));
}
