import { LimiterError, type LimiterErrorCode } from "../errors.ts";
import { parseRange } from "../request/address.ts";
import { DEFAULT_LIMITS } from "./defaults.ts";
import { parseDuration } from "./duration.ts";
import {
  child,
  describeProblems,
  expecting,
  flag,
  isRecord,
  type LimitProblem,
  listOf,
  namedEntries,
  objectOf,
  type Shape,
} from "./shapes.ts";
import { bytesOf } from "./size.ts";
import { type Budget, type LimitSettings, plansOf, RULE_NAMES, windowsOf } from "./types.ts";

export type { LimitProblem };

export const LONGEST_MS = 400 * 86_400_000;
/** The store counts in 32 bits. */
const LARGEST_BUDGET = 4_000_000_000;
const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"];

const count = expecting(
  "a whole number of at least 1",
  "Write a number such as 100, without quotes.",
  (value) => Number.isSafeInteger(value) && (value as number) >= 1,
);

export const duration = expecting(
  "a duration from 1ms to 400d",
  'Write a number and one of ms, s, m, h or d, such as "60s".',
  (value) => (parseDuration(value) ?? Infinity) <= LONGEST_MS,
);

const size = expecting("a size", 'Write a number and one of b, kb, mb or gb, such as "25mb".', (value) =>
  Number.isSafeInteger(bytesOf(value)),
);

const range = expecting(
  "an address or a CIDR range",
  'Write it like "203.0.113.7", "203.0.113.0/24" or "2001:db8::/32".',
  (value) => typeof value === "string" && parseRange(value) !== undefined,
);

const method = expecting(
  "an HTTP method",
  `Use one of: ${METHODS.join(", ")}.`,
  (value) => typeof value === "string" && METHODS.includes(value.trim().toUpperCase()),
);

export const pathPattern = expecting(
  "a path",
  'Start with "/", leave out the query, and use "*" only as the last segment: "/api/files/*".',
  (value) => typeof value === "string" && /^(?=\/)[^*?#]*(\/\*)?$/.test(value.trim()),
);

const windowFields = { limit: count, window: duration };
const eachWindow = listOf(objectOf(windowFields, ["limit", "window"]));

const windows: Shape = (value, path) => {
  const problems = eachWindow(value, path);
  if (problems.length > 0 || !Array.isArray(value)) return problems;
  if (value.length === 0) return [{ path, message: "has no window", fix: "Add a { limit, window }." }];
  const lengths = new Set(value.map((entry) => parseDuration(entry.window)));
  if (lengths.size === value.length) return [];
  return [{ path, message: "has two windows of the same length", fix: "Keep the stricter one." }];
};

function ruleWith(fields: Record<string, Shape>, required: readonly string[] = []): Shape {
  const single = objectOf({ ...windowFields, shadow: flag, ...fields }, ["limit", "window", ...required]);
  const several = objectOf({ windows, shadow: flag, ...fields }, ["windows", ...required]);
  return (value, path) => (isRecord(value) && "windows" in value ? several : single)(value, path);
}

function listOr(object: Shape): Shape {
  return (value, path) => (Array.isArray(value) ? windows : object)(value, path);
}

export const checkRule = listOr(ruleWith({}));

const slotsWith = (fields: Record<string, Shape>, required: readonly string[] = []) =>
  objectOf({ concurrent: count, shadow: flag, ...fields }, ["concurrent", ...required]);
const has = (value: unknown, ...keys: string[]) =>
  isRecord(value) && keys.some((key) => value[key] !== undefined);

const slotBudget = slotsWith({ plans: namedEntries(slotsWith({})) });
const amountBudget = listOr(ruleWith({ plans: namedEntries(checkRule) }));

const budget: Shape = (value, path) => {
  const problems = (has(value, "concurrent") ? slotBudget : amountBudget)(value, path);
  if (problems.length > 0) return problems;
  return [value as Budget, ...Object.values(plansOf(value as Budget))]
    .flatMap(windowsOf)
    .filter(({ limit }) => limit > LARGEST_BUDGET)
    .map(({ limit }) => ({
      path,
      message: `the limit ${limit} is over ${LARGEST_BUDGET}`,
      fix: "Count in larger units, such as kilobytes for bytes.",
    }));
};

const successStatus = expecting(
  "a status from 200 to 399",
  "Write what the route answers to the right credentials, such as 303, without quotes.",
  (value) => Number.isInteger(value) && (value as number) >= 200 && (value as number) < 400,
);
const successes = objectOf({ success: listOf(successStatus) }, ["success"]);
const signInFlag = expecting(
  "true, false or a list of successes",
  "Write true, or { success: [303] }.",
  (value) => typeof value === "boolean",
);

const routeFields: Record<string, Shape> = {
  path: pathPattern,
  method: (value, path) => (Array.isArray(value) && value.length > 0 ? listOf(method) : method)(value, path),
  by: expecting(
    '"ip", "caller" or "org"',
    "Use one of the three.",
    (value) => value === "ip" || value === "caller" || value === "org",
  ),
  replace: flag,
  account: expecting(
    "a field name",
    'Name the body field that holds the account, such as "email".',
    (value) => typeof value === "string" && value !== "",
  ),
  signIn: (value, path) => (isRecord(value) ? successes : signInFlag)(value, path),
  mail: flag,
  maxBody: size,
};
const windowlessRoute = objectOf({ concurrent: count, shadow: flag, ...routeFields }, ["path"]);
const windowRoute = ruleWith({ ...routeFields, concurrent: count }, ["path"]);

const route: Shape = (value, path) => {
  // A route that replaces the built-in rules must bring one of its own.
  const needsNoWindow = has(value, "concurrent") || (has(value, "maxBody") && !has(value, "replace"));
  const isWindowless = needsNoWindow && !has(value, "limit", "window", "windows");
  const problems = (isWindowless ? windowlessRoute : windowRoute)(value, path);
  if (!isRecord(value) || (value.signIn !== true && !isRecord(value.signIn))) return problems;
  const refuse = (message: string, fix: string) =>
    problems.push({ path: child(path, "signIn"), message, fix });
  if (value.account === undefined) {
    refuse("needs an account to lock", 'Add account: "email", or whichever body field names it.');
  }
  if (String(value.path).includes("*") || !/\bPOST\b/i.test(String(value.method ?? "POST"))) {
    refuse("needs one POST route", 'Give the path without "*", and the method as "POST".');
  }
  return problems;
};

const lockoutFields = objectOf({
  after: count,
  first: duration,
  max: duration,
  forgetAfter: duration,
  shadow: flag,
});

const lockout: Shape = (value, path) => {
  const problems = lockoutFields(value, path);
  if (problems.length > 0 || !isRecord(value)) return problems;
  const { first = DEFAULT_LIMITS.lockout.first, max = DEFAULT_LIMITS.lockout.max } = value;
  if (Number(parseDuration(first)) <= Number(parseDuration(max))) return [];
  return [
    { path, message: `first (${first}) is longer than max (${max})`, fix: "Shorten first, or raise max." },
  ];
};

const limits = objectOf({
  ...Object.fromEntries(RULE_NAMES.map((name) => [name, checkRule])),
  credentialIp: listOr(ruleWith({ refundOnSuccess: flag })),
  writeOrg: checkRule,
  budgets: namedEntries(budget),
  plans: namedEntries(checkRule),
  routes: namedEntries(route),
  allow: listOf(range),
  deny: listOf(range),
  maxBody: size,
  lockout,
  state: objectOf({ processMegabytes: count, valkeyMegabytes: count }),
});

/** Every problem with a would-be `LimitSettings`; none if it is sound. */
export function checkLimits(input: unknown): LimitProblem[] {
  return limits(input, "");
}

export function assertLimits(
  input: unknown,
  code: LimiterErrorCode,
  root: string,
): asserts input is LimitSettings {
  const problems = checkLimits(input);
  if (problems.length === 0) return;
  throw new LimiterError(
    code,
    `${root} cannot be used:${describeProblems(root, problems)}\n`,
    "See docs/limiter.md.",
  );
}
