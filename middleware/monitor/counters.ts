import type { LimiterEvent } from "../events.ts";
import type { Observer } from "../observer.ts";
import { ENDPOINT_RULES } from "../settings/defaults.ts";
import { type Limits, RULE_NAMES } from "../settings/types.ts";
import { type Check, isExceeded, type Verdict } from "../store/meter.ts";
import { type Family, Histogram } from "./exposition.ts";

const LATENCY_BOUNDS = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1];

type Outcomes = Record<"admitted" | "refused" | "shadow_refused", number>;

/** What a process has counted. Every label comes from the settings, and none from a request. */
export class Counters implements Observer {
  readonly #rules = new Map<string, Outcomes>();
  readonly #amounts = new Map<string, { charged: number; refunded: number }>();
  readonly #requests = { admitted: 0, refused: 0 };
  readonly #warnings = { "store-down": 0, "no-client-ip": 0, "state-full": 0, "lookup-error": 0 };
  readonly #latency = new Histogram(LATENCY_BOUNDS);

  /** Series start at zero, or Prometheus would miss the first increase of each. */
  declare({ routes, budgets = {}, writeOrg }: Limits): void {
    const named = (kind: string, entries: object) => Object.keys(entries).map((name) => `${kind}.${name}`);
    const ownRules = [
      ...(writeOrg ? ["writeOrg"] : []),
      ...named("routes", routes),
      ...named("budgets", budgets),
    ];
    for (const rule of named("budgets", budgets)) this.spent(rule, 0);
    for (const rule of [...RULE_NAMES, ...Object.keys(ENDPOINT_RULES), "lockout", "deny", "ban", ...ownRules])
      this.#outcomesOf(rule);
  }

  decided(checks: readonly Check[], verdict: Verdict): void {
    this.#requests[verdict.admitted ? "admitted" : "refused"]++;
    this.asked(checks, verdict);
  }

  asked(checks: readonly Check[], verdict: Verdict): void {
    const { admitted } = verdict;
    checks.forEach(({ meter: { rule, shadow } }, index) => {
      // A rule with several windows, or an account with several names, is still one decision.
      if (checks.findIndex(({ meter }) => meter.rule === rule) < index) return;
      const exceeded = checks.some(({ meter }, at) => meter.rule === rule && isExceeded(verdict, at));
      if (admitted) this.#outcomesOf(rule)[exceeded ? "shadow_refused" : "admitted"]++;
      else if (exceeded && !shadow) this.#outcomesOf(rule).refused++;
    });
  }

  denied(rule: string): void {
    this.#requests.refused++;
    this.#outcomesOf(rule).refused++;
  }

  spent(rule: string, amount: number): void {
    const amounts = this.#amounts.get(rule) ?? { charged: 0, refunded: 0 };
    amounts[amount < 0 ? "refunded" : "charged"] += Math.abs(amount);
    this.#amounts.set(rule, amounts);
  }

  storeCalled(milliseconds: number): void {
    this.#latency.add(milliseconds / 1000);
  }

  happened(event: LimiterEvent): void {
    if (event.type in this.#warnings) this.#warnings[event.type as "store-down"]++;
    // This rule skips a look-up, before the request's own verdict.
    else if ("rule" in event && event.rule === "failedLookups") {
      this.#outcomesOf(event.rule)[event.type === "refused" ? "refused" : "shadow_refused"]++;
    }
  }

  families(): Family[] {
    const by = (label: string, counts: Record<string, number>, labels = {}) =>
      Object.entries(counts).map(([name, value]) => ({ labels: { ...labels, [label]: name }, value }));
    return [
      {
        name: "firsthop_limiter_requests_total",
        type: "counter",
        help: "Requests that the limiter decided.",
        samples: by("outcome", this.#requests),
      },
      {
        name: "firsthop_limiter_decisions_total",
        type: "counter",
        help: "Decisions by rule. A refused request counts only under the rules that refused it.",
        samples: [...this.#rules].flatMap(([rule, outcomes]) => by("outcome", outcomes, { rule })),
      },
      {
        name: "firsthop_limiter_budget_amount_total",
        type: "counter",
        help: "What budgets were charged and given back, in each one's own unit.",
        samples: [...this.#amounts].flatMap(([rule, amounts]) => by("change", amounts, { rule })),
      },
      {
        name: "firsthop_limiter_events_total",
        type: "counter",
        help: "Events that call for attention.",
        samples: by("type", this.#warnings),
      },
      {
        name: "firsthop_limiter_store_duration_seconds",
        type: "histogram",
        help: "Round trips to Valkey, each of which may decide several requests.",
        samples: this.#latency.samples(),
      },
    ];
  }

  #outcomesOf(rule: string): Outcomes {
    let outcomes = this.#rules.get(rule);
    if (!outcomes) {
      outcomes = { admitted: 0, refused: 0, shadow_refused: 0 };
      this.#rules.set(rule, outcomes);
    }
    return outcomes;
  }
}
