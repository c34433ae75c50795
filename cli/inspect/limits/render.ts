import { exactly, roughly } from "../../../agent/text.ts";
import type { Budget } from "../../../middleware/monitor/protocol.ts";
import { ENDPOINT_RULES } from "../../../middleware/settings/defaults.ts";
import { type Duration, milliseconds } from "../../../middleware/settings/duration.ts";
import {
  type AnyRule,
  isShadow,
  type Limits,
  plansOf,
  type RouteRule,
  RULE_NAMES,
  type RuleName,
  refundsOnSuccess,
  slotsOf,
  windowsOf,
} from "../../../middleware/settings/types.ts";
import type { FloodLimits } from "../../../traefik/routes.ts";
import { printable, table } from "../../terminal/text.ts";
import type { Budgets, LimitsInForce } from "./gather.ts";

const COUNTED: Record<RuleName | keyof typeof ENDPOINT_RULES, string> = {
  credentialIp: "sign-in and recovery, per address",
  credentialAccount: "sign-in and recovery, per account",
  mailIp: "requests that send mail, per address",
  writeIp: "writes and /api, per address",
  writeUser: "writes and /api, per user",
  apiKey: "writes and /api, per key",
  failedLookups: "unknown credentials, per address and replica",
  usernameChecks: "checks of a username, per address",
  invitations: "invitations, per caller",
};

const span = (duration: Duration) => exactly(milliseconds(duration));
const shadowed = (shadow: boolean) => (shadow ? " (shadow)" : "");

const ONLY_FLOOD = "Only the edge's flood limits are in force: app.limiter is false.";

export function renderLimits({ limits, flood, warnings }: LimitsInForce): string {
  const rows = [
    ["RULE", "LIMIT", "COUNTS"],
    ...(flood ? [floodRow(flood)] : []),
    ...(limits ? ruleRows(limits) : []),
  ];
  const notes = limits ? addressLists(limits) : [ONLY_FLOOD];
  return [table(rows), ...[...notes, ...warnings].map(printable)].join("\n");
}

function floodRow({ perSecond, burst, inFlight, connections }: FloodLimits): string[] {
  return [
    "flood",
    `${perSecond} per 1 s`,
    `all requests, per address; burst ${burst}, ${inFlight} in flight${connections ? `, ${connections} connections` : ""}`,
  ];
}

function ruleRows(limits: Limits): string[][] {
  const { lockout } = limits;
  return [
    ...RULE_NAMES.map((name) => [name, describeRule(limits[name]), COUNTED[name]]),
    ...Object.entries(ENDPOINT_RULES).map(([name, rule]) => [
      name,
      describeRule(rule),
      COUNTED[name as RuleName],
    ]),
    ...Object.entries(limits.plans).map(([name, rule]) => [
      `plans.${name}`,
      describeRule(rule),
      COUNTED.apiKey,
    ]),
    ...Object.entries(limits.routes).map(([name, route]) => [
      `routes.${name}`,
      describeRule(route),
      describeRoute(route),
    ]),
    ...(limits.writeOrg
      ? [["writeOrg", describeRule(limits.writeOrg), "writes and /api, per organization"]]
      : []),
    ...Object.entries(limits.budgets ?? {}).flatMap(([name, budget]) => [
      [`budgets.${name}`, describeRule(budget), "what the app charges, per subject"],
      ...Object.entries(plansOf(budget)).map(([plan, rule]) => [
        `budgets.${name}`,
        describeRule(rule),
        `the same, on plan ${plan}`,
      ]),
    ]),
    ["maxBody", limits.maxBody, "each request's body"],
    [
      "lockout",
      `after ${lockout.after}${shadowed(lockout.shadow)}`,
      `failed sign-ins; locks from ${span(lockout.first)} to ${span(lockout.max)}`,
    ],
  ];
}

function addressLists(limits: Limits): string[] {
  return (["allow", "deny"] as const).flatMap((name) =>
    limits[name].length > 0 ? [`${name}: ${limits[name].join(", ")}`] : [],
  );
}

function describeRule(rule: AnyRule): string {
  const windows = windowsOf(rule).map(({ limit, window }) => `${limit} per ${span(window)}`);
  if (slotsOf(rule)) windows.push(`${slotsOf(rule)} at once`);
  if ("maxBody" in rule) windows.push(`bodies up to ${rule.maxBody}`);
  return windows.join(", ") + shadowed(isShadow(rule)) + (refundsOnSuccess(rule) ? ", successes free" : "");
}

function describeRoute({ method, path, by = "ip" }: RouteRule): string {
  return `${[method ?? []].flat().join(",")} ${path}, per ${{ ip: "address", caller: "caller", org: "organization" }[by]}`.trim();
}

export function renderBudgets({ action, kind, replicas, budgets, warnings }: Budgets): string {
  const reset = `Reset on ${replicas} replica${replicas === 1 ? "" : "s"}.`;
  const lines =
    budgets.length === 0
      ? [`Nothing ${action === "reset" ? "was" : "is"} counted against this ${kind}.`]
      : [
          ...(action === "reset" ? [`${reset} Before the reset:`] : []),
          table([["RULE", "BUDGET", "USED", "STATE", "KEY IN LOGS"], ...budgets.map(budgetRow)]),
        ];
  return [...lines, ...warnings.map(printable)].join("\n");
}

function budgetRow({ rule, part = "", key, used, limit, windowMs, waitMs, shadow }: Budget): string[] {
  const unit = rule === "lockout" ? "failures" : windowMs === 0 ? "at once" : `per ${exactly(windowMs)}`;
  const state = waitMs === 0 ? "open" : windowMs === 0 ? "full" : `blocked for ${roughly(waitMs)}`;
  return [rule, part, `${used} of ${limit} ${unit}`, state + shadowed(shadow), key];
}
