import type { Refusal } from "../events.ts";
import { type Refused, TOP_PERIOD_MS } from "./protocol.ts";

const KEYS_PER_RULE = 100;
const SHOWN_PER_RULE = 20;

/** By rule, in shadow mode or not, then by key. */
type Period = Map<string, Map<string, number>>;

/**
 * Who is refused most, in this period and the last. This is the Misra-Gries summary: a count can be too low,
 * by at most a hundredth of its rule's refusals, and no flood of one-off clients pushes out a frequent one.
 */
export class TopRefused {
  readonly #now: () => number;
  #index = 0;
  #periods: [Period, Period] = [new Map(), new Map()];

  constructor(now: () => number) {
    this.#now = now;
  }

  add({ type, rule, key }: Refusal): void {
    const [period] = this.#current();
    const name = `${type} ${rule}`;
    const counts = period.get(name) ?? new Map<string, number>();
    period.set(name, counts);
    const count = counts.get(key);
    if (count !== undefined || counts.size < KEYS_PER_RULE) return void counts.set(key, (count ?? 0) + 1);
    for (const [other, held] of counts) {
      if (held > 1) counts.set(other, held - 1);
      else counts.delete(other);
    }
  }

  list(): Refused[] {
    const periods = this.#current();
    return [...new Set(periods.flatMap((period) => [...period.keys()]))].flatMap((name) => {
      const [type, rule = ""] = name.split(" ");
      const countOf = (key: string) =>
        periods.reduce((sum, period) => sum + (period.get(name)?.get(key) ?? 0), 0);
      const bySubject = new Map<string, number>();
      for (const key of periods.flatMap((period) => [...(period.get(name)?.keys() ?? [])])) {
        // One refusal may be by several windows of a rule.
        const subject = key.slice(key.lastIndexOf(":") + 1);
        bySubject.set(subject, Math.max(bySubject.get(subject) ?? 0, countOf(key)));
      }
      return [...bySubject]
        .map(([subject, count]) => ({ rule, subject, count, shadow: type !== "refused" }))
        .sort((one, other) => other.count - one.count)
        .slice(0, SHOWN_PER_RULE);
    });
  }

  #current(): [Period, Period] {
    const index = Math.floor(this.#now() / TOP_PERIOD_MS);
    if (index !== this.#index)
      this.#periods = [new Map(), index === this.#index + 1 ? this.#periods[0] : new Map()];
    this.#index = index;
    return this.#periods;
  }
}
