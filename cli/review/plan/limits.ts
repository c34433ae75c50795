/** Changes to the limiter's settings, each with whether it lets more through. */

import { exactly } from "../../../agent/text.ts";
import { resolveLimits } from "../../../middleware/settings/defaults.ts";
import { milliseconds } from "../../../middleware/settings/duration.ts";
import { isRecord } from "../../../middleware/settings/shapes.ts";
import { bytesOf, type Size } from "../../../middleware/settings/size.ts";
import {
  type AnyRule,
  type Budget,
  isShadow,
  type LimitSettings,
  type Limits,
  plansOf,
  type RouteRule,
  RULE_NAMES,
  type RuleName,
  refundsOnSuccess,
  slotsOf,
  windowsOf,
} from "../../../middleware/settings/types.ts";
import { differences, without } from "../differences.ts";
import { code } from "./markdown.ts";

const RULE_TITLES: Record<RuleName, string> = {
  credentialIp: "sign-in limit",
  credentialAccount: "sign-in limit for each account",
  mailIp: "mail limit",
  writeIp: "anonymous write limit",
  writeUser: "signed-in write limit",
  apiKey: "API key limit",
  failedLookups: "failed look-up limit",
};

const LOCKOUT_TITLES = [
  ["first", "first lockout"],
  ["max", "longest lockout"],
  ["forgetAfter", "lockout's memory of failures"],
] as const;

export const direction = (isLooser: boolean) => (isLooser ? "looser" : "stricter");

export function limitChanges(earlier: LimitSettings, later: LimitSettings): string[] {
  const [before, after] = [resolveLimits(earlier), resolveLimits(later)];
  const names = (key: "plans" | "routes" | "budgets") => [
    ...new Set([before, after].flatMap((limits) => Object.keys(limits[key] ?? {}))),
  ];
  return [
    ...RULE_NAMES.flatMap((name) => ruleChange(RULE_TITLES[name], before[name], after[name])),
    ...refundChanges(before, after),
    // A key on a plan with no rule of its own gets the API key limit.
    ...names("plans").flatMap((name) =>
      ruleChange(
        `limit of the plan ${code(name)}`,
        before.plans[name] ?? before.apiKey,
        after.plans[name] ?? after.apiKey,
      ),
    ),
    ...names("routes").flatMap((name) => routeChanges(name, before.routes[name], after.routes[name])),
    ...optionalChange("organization write limit", before.writeOrg, after.writeOrg),
    ...names("budgets").flatMap((name) => budgetChanges(name, before.budgets?.[name], after.budgets?.[name])),
    ...listChanges("allow", before.allow, after.allow),
    ...denyChanges(earlier, later),
    ...bodyChanges(before.maxBody, after.maxBody),
    ...lockoutChanges(before.lockout, after.lockout),
    ...differences(before.state, after.state).map(
      (change) =>
        `memory for counters in ${change.path[0] === "valkeyMegabytes" ? "Valkey" : "each process"} ${change.before} → ${change.after} MB`,
    ),
  ];
}

/** The edge enforces these, with a limiter or without. */
export function denyChanges(before: LimitSettings, after: LimitSettings): string[] {
  return [...listChanges("deny", resolveLimits(before).deny, resolveLimits(after).deny)];
}

function bodyChanges(before: Size, after: Size): string[] {
  const growth = bytesOf(after) - bytesOf(before);
  return growth === 0 ? [] : [`largest request body ${before} → ${after}: ${direction(growth > 0)}`];
}

function refundChanges(before: Limits, after: Limits): string[] {
  const refunds = refundsOnSuccess(after.credentialIp);
  if (refunds === refundsOnSuccess(before.credentialIp)) return [];
  return [
    `${RULE_TITLES.credentialIp} ${refunds ? "no longer counts" : "counts"} successes: ${direction(refunds)}`,
  ];
}

function spans(rule: AnyRule) {
  return windowsOf(rule).map(({ limit, window }) => ({ limit, ms: milliseconds(window) }));
}

function described(rule: AnyRule): string {
  const windows = spans(rule).map(({ limit, ms }) => `${limit} per ${exactly(ms)}`);
  const slots = slotsOf(rule) ? [`${slotsOf(rule)} at once`] : [];
  return `${[...windows.sort(), ...slots].join(" and ")}${isShadow(rule) ? " (shadow: refuses nothing)" : ""}`;
}

/** Whether all that `rule` admits would pass `other` too. */
function isWithin(rule: AnyRule, other: AnyRule): boolean {
  if (isShadow(rule) || isShadow(other)) return isShadow(other);
  if ((slotsOf(rule) ?? Infinity) > (slotsOf(other) ?? Infinity)) return false;
  return spans(other).every(({ limit, ms }) =>
    spans(rule).some((span) => span.limit * Math.ceil(ms / span.ms) <= limit),
  );
}

function ruleChange(title: string, before: AnyRule, after: AnyRule): string[] {
  const [from, to] = [described(before), described(after)];
  if (from === to) return [];
  const [isLooser, isStricter] = [!isWithin(after, before), !isWithin(before, after)];
  const mixed = isLooser ? "looser for some traffic, stricter for other" : "no effect";
  const verdict = isLooser === isStricter ? mixed : direction(isLooser);
  const sameWindow = from.replace(/^\d+/, "") === to.replace(/^\d+/, "");
  return [`${title} ${sameWindow ? Number.parseInt(from, 10) : from} → ${to}: ${verdict}`];
}

function optionalChange(title: string, before?: AnyRule, after?: AnyRule): string[] {
  if (before && after) return ruleChange(title, before, after);
  const rule = before ?? after;
  return rule ? [`${title} (${described(rule)}) is ${after ? "new" : "removed"}: ${direction(!after)}`] : [];
}

/** A plan with no rule of its own gets the budget's. */
function budgetChanges(name: string, before?: Budget, after?: Budget): string[] {
  const title = `budget ${code(name)}`;
  const [from, to] = [plansOf(before ?? []), plansOf(after ?? [])];
  const onPlans = Object.keys({ ...from, ...to }).flatMap((plan) =>
    optionalChange(`${title} on the plan ${code(plan)}`, from[plan] ?? before, to[plan] ?? after),
  );
  return [...optionalChange(title, before, after), ...onPlans];
}

function routeChanges(name: string, before?: RouteRule, after?: RouteRule): string[] {
  const title = `limit of the route ${code(name)}`;
  if (before && after) {
    const scope = differences(before, after).filter(
      ({ path }) => !/^(limit|windows?|concurrent|shadow)$/.test(path[0] ?? ""),
    );
    const shown = (value: unknown) =>
      value === undefined ? "not set" : code(isRecord(value) ? JSON.stringify(value) : String(value));
    return [
      ...ruleChange(title, before, after),
      ...scope.map(
        (change) => `${title}: ${change.path.join(".")} ${shown(change.before)} → ${shown(change.after)}`,
      ),
    ];
  }
  const rule = before ?? after;
  if (!rule) return [];
  const verdict =
    rule.replace && !rule.shadow
      ? `the built-in limits ${after ? "no longer apply" : "apply again"} there`
      : rule.maxBody
        ? `\`limits.maxBody\` ${after ? "no longer applies" : "applies again"} there`
        : direction(!after);
  const parts = [code(rule.path), described(rule), rule.maxBody && `bodies up to ${rule.maxBody}`];
  return [`${title} (${parts.filter(Boolean).join(", ")}) is ${after ? "new" : "removed"}: ${verdict}`];
}

function* listChanges(list: "allow" | "deny", before: readonly string[], after: readonly string[]) {
  for (const range of without(after, before))
    yield `${list} list gains ${code(range)}: ${direction(list === "allow")}`;
  for (const range of without(before, after))
    yield `${list} list loses ${code(range)}: ${direction(list === "deny")}`;
}

function* lockoutChanges(before: Limits["lockout"], after: Limits["lockout"]) {
  if (before.after !== after.after)
    yield `lockout after ${before.after} → ${after.after} failures: ${direction(after.after > before.after)}`;
  if (before.shadow !== after.shadow)
    yield `lockout ${after.shadow ? "only reports now" : "is enforced now"}: ${direction(after.shadow)}`;
  for (const [key, title] of LOCKOUT_TITLES) {
    const [from, to] = [milliseconds(before[key]), milliseconds(after[key])];
    if (from !== to) yield `${title} ${exactly(from)} → ${exactly(to)}: ${direction(to < from)}`;
  }
}
