import { randomUUID } from "node:crypto";
import type { Config } from "../config.ts";
import { LimiterError, show } from "../errors.ts";
import type { Reporter } from "../events.ts";
import { reportExceeded } from "../exceeded.ts";
import { type AnyRule, plansOf, slotsOf } from "../settings/types.ts";
import {
  addChecks,
  type Check,
  chargedOf,
  type Meter,
  metersOf,
  totalOf,
  type Verdict,
} from "../store/meter.ts";
import type { Stores } from "../store/open.ts";
import type { Subjects } from "../subjects.ts";
import { type CostOptions, checkCall, type PlanOption, type Subject } from "./arguments.ts";
import { Hold, Slot, Taken } from "./results.ts";

export interface Declared {
  readonly hasSlots: boolean;
  readonly meters: readonly Meter[];
  readonly plans: ReadonlyMap<unknown, readonly Meter[]>;
}

/** The limits that the app spends by name. */
export class Budgets {
  readonly declared = new Map<string, Declared>();
  readonly #subjects: Subjects;
  readonly #stores: Stores;
  readonly #report: Reporter;
  readonly #observer: Config["observer"];

  constructor({ limits, observer }: Config, subjects: Subjects, stores: Stores, report: Reporter) {
    for (const [name, budget] of Object.entries(limits.budgets ?? {})) {
      // One tag for every plan, so that a subject keeps its count when its plan changes.
      const meters = (rule: AnyRule) => metersOf(`budgets.${name}`, `b.${name}`, rule);
      const plans = new Map(Object.entries(plansOf(budget)).map(([plan, rule]) => [plan, meters(rule)]));
      this.declared.set(name, { hasSlots: slotsOf(budget) !== undefined, meters: meters(budget), plans });
    }
    this.#subjects = subjects;
    this.#stores = stores;
    this.#report = report;
    this.#observer = observer;
  }

  readonly take = async (name: string, subject: Subject, options?: CostOptions): Promise<Taken> => {
    const checks = this.#checksOf("take", name, subject, options);
    return new Taken(checks, this.#noted(checks, await this.#stores.rules.decide(checks)));
  };

  readonly reserve = async (name: string, subject: Subject, options?: CostOptions): Promise<Hold> => {
    const checks = this.#checksOf("reserve", name, subject, options);
    const verdict = this.#noted(checks, await this.#stores.rules.decide(checks));
    return new Hold(checks, verdict, (cost) => this.#correct(checks, verdict, cost));
  };

  readonly acquire = async (name: string, subject: Subject, options?: PlanOption): Promise<Slot> => {
    const checks = this.#checksOf("acquire", name, subject, options);
    const verdict = this.#noted(checks, await this.#stores.rules.decide(checks));
    return new Slot(checks, verdict, this.#stores.leases.keep(checks, verdict));
  };

  #checksOf(method: string, name: string, subject: Subject, options: CostOptions | undefined): Check[] {
    const budget = this.declared.get(name);
    if (!budget || budget.hasSlots !== (method === "acquire")) throw this.#wrongBudget(method, name);
    checkCall(method, subject, options, !budget.hasSlots);
    const meters = budget.plans.get(options?.plan) ?? budget.meters;
    const checks = addChecks([], meters, this.#subjects.of(String(subject)), options?.cost);
    // A single hit is not worth a receipt, which takes a key in Valkey.
    if (method !== "reserve" && (options?.cost ?? 1) <= 1) return checks;
    const receipt = { id: randomUUID(), isOpen: method === "reserve" };
    return checks.map((check) => ({ ...check, receipt }));
  }

  #noted(checks: readonly Check[], verdict: Verdict): Verdict {
    const { meter, cost } = checks[0] as Check;
    this.#observer?.asked(checks, verdict);
    if (verdict.admitted) this.#observer?.spent(meter.rule, cost);
    reportExceeded(this.#report, checks, verdict);
    return verdict;
  }

  async #correct(checks: readonly Check[], verdict: Verdict, trueCost: number): Promise<void> {
    const { meter, cost: held } = checks[0] as Check;
    this.#observer?.spent(meter.rule, trueCost - held);
    const changes = chargedOf(checks, verdict).map((check) => totalOf(check, trueCost, verdict.chargedAt));
    await this.#stores.rules.settle(changes, verdict.chargedAt);
  }

  #wrongBudget(method: string, name: string): LimiterError {
    const budget = this.declared.get(name);
    if (budget) {
      const [counts, fix] = budget.hasSlots
        ? ["things at once", "acquire()"]
        : ["amounts", "take() or reserve()"];
      return new LimiterError(
        "UNKNOWN_BUDGET",
        `${method}() was given ${show(name)}, which counts ${counts}.`,
        `Use ${fix}.`,
      );
    }
    const names = [...this.declared.keys()].join(", ");
    const fix = `Add it to limits.budgets${names && `, or use one of: ${names}`}.`;
    return new LimiterError(
      "UNKNOWN_BUDGET",
      `${method}() was given ${show(name)}, which is no budget.`,
      fix,
    );
  }
}
