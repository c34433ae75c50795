import { checkArgument } from "../options.ts";
import { expecting, isRecord, objectOf } from "../settings/shapes.ts";

/** Whose budget it is: the ID of a user, an organization or anything else. */
export type Subject = string | number;

export interface PlanOption {
  /** Names an entry of the budget's `plans`. Any other plan gets the budget's own rule. */
  readonly plan?: string | null | undefined;
}

export interface CostOptions extends PlanOption {
  /** A whole number. Default: 1. */
  readonly cost?: number;
}

const isAmount = (value: unknown) => Number.isSafeInteger(value) && (value as number) >= 0;
const isSubject = (value: unknown) => (typeof value === "string" ? value !== "" : Number.isFinite(value));
const isPlan = (value: unknown) => value == null || typeof value === "string";

export const AMOUNT = expecting(
  "an amount",
  "Pass a whole number of 0 or more. Round a fraction up.",
  isAmount,
);
const SUBJECT = expecting("a subject", "Pass the ID of whoever pays, such as a user's.", isSubject);
const PLAN = expecting("a plan", "Pass its name.", isPlan);
const WITH_COST = objectOf({ cost: AMOUNT, plan: PLAN });
const WITHOUT_COST = objectOf({ plan: PLAN });

/** The shapes, which allocate, are asked only to explain a fault. */
export function checkCall(method: string, subject: unknown, options: unknown, takesCost: boolean): void {
  if (!isSubject(subject)) checkArgument(method, subject, SUBJECT, "subject");
  if (options === undefined) return;
  let isSound = isRecord(options);
  for (const key in options as object) {
    const value = (options as Record<string, unknown>)[key];
    isSound &&= key === "plan" ? isPlan(value) : key === "cost" && takesCost && isAmount(value);
  }
  if (!isSound) checkArgument(method, options, takesCost ? WITH_COST : WITHOUT_COST, "options");
}
