/** Requests, errors and refusals, from the counters of Traefik and of the limiters. */
import { roughly } from "../text.ts";
import type { Counts, Facts, Finding, Interval, Traffic } from "./facts.ts";

/** The share of 5xx is taken over enough of the last minutes to hold this many requests. */
const ENOUGH_REQUESTS = 200;
export const LONGEST_SPAN_SECONDS = 300;
/** What goes on "now" is judged over at least this long. */
const LATEST_SECONDS = 10;
const ERRORS = { count: 5, share: 0.05 };
const FLOOD_PER_SECOND = 10;
const SIGN_IN_REFUSALS_PER_MINUTE = 20;
const SIGN_IN_RULES = "credentialIp|credentialAccount|mailIp|lockout";

export const NO_COUNTS: Counts = { requests: 0, errors: 0, refusals: 0, signInRefusals: 0 };

/** The sum of a metric's series that have all these labels, each given as a regular expression. */
export function metricIn(
  metrics: string,
  name: string,
  labels: Readonly<Record<string, string>> = {},
): number {
  const wanted = Object.entries(labels).map(([label, value]) => `(?=.*[{,]${label}="(?:${value})")`);
  const series = new RegExp(`^${name}${wanted.join("")}(?:\\{.*\\})? (\\S+)$`, "gm");
  return [...metrics.matchAll(series)].reduce((sum, [, value]) => sum + Number(value), 0);
}

/** From the metrics of Traefik or of a limiter. `router` is the name of the site's. */
export function countsIn(metrics: string, router: string): Counts {
  const answered = (code: string) =>
    metricIn(metrics, "traefik_router_requests_total", { router: `${router}@file`, code });
  return {
    requests: answered("(?!429)\\d+"),
    errors: answered("5\\d\\d"),
    refusals: metricIn(metrics, "traefik_entrypoint_requests_total", { code: "429" }),
    signInRefusals: metricIn(metrics, "firsthop_limiter_decisions_total", {
      rule: SIGN_IN_RULES,
      outcome: "refused",
    }),
  };
}

function combined(one: Counts, other: Counts, by: (one: number, other: number) => number): Counts {
  return {
    requests: by(one.requests, other.requests),
    errors: by(one.errors, other.errors),
    refusals: by(one.refusals, other.refusals),
    signInRefusals: by(one.signInRefusals, other.signInRefusals),
  };
}

export const plus = (one: Counts, other: Counts) => combined(one, other, (a, b) => a + b);
/** Never below zero, as a counter starts again with its program. */
export const minus = (one: Counts, other: Counts) => combined(one, other, (a, b) => Math.max(0, a - b));

/** `intervals` are newest first. */
export function trafficOver(intervals: readonly Interval[]): Traffic {
  const sumUntil = (isEnough: (sum: Interval) => boolean) =>
    intervals.reduce(
      (sum, each) => (isEnough(sum) ? sum : { ...plus(sum, each), seconds: sum.seconds + each.seconds }),
      { ...NO_COUNTS, seconds: 0 },
    );
  const isLongEnough = ({ seconds }: Interval) => seconds >= LATEST_SECONDS;
  return {
    ...sumUntil((sum) => isLongEnough(sum) && sum.requests >= ENOUGH_REQUESTS),
    latest: sumUntil(isLongEnough),
  };
}

export function describeErrors({ requests, errors }: Pick<Counts, "requests" | "errors">): string {
  const share = requests > 0 ? ` (${((100 * errors) / requests).toFixed(1)}%)` : "";
  return `${errors} of ${requests} requests got 5xx${share}`;
}

export function* errorProblems({ traffic }: Facts): Generator<Finding> {
  if (!traffic?.latest.errors) return;
  const { requests, errors, seconds } = traffic;
  if (errors < ERRORS.count || errors < ERRORS.share * requests) return;
  const text = `The site is failing: ${describeErrors(traffic)} in the last ${roughly(seconds * 1000)}.`;
  yield { text, command: ["logs", "--since", "10m"] };
}

export function* floodProblems({ traffic }: Facts): Generator<Finding> {
  const perSecond = traffic ? traffic.latest.refusals / traffic.latest.seconds : 0;
  if (!(perSecond >= FLOOD_PER_SECOND)) return;
  yield {
    text: `A flood is in progress: the limits refuse ${Math.round(perSecond)} requests a second.`,
    command: ["limits", "top"],
  };
}

export function* signInProblems({ traffic }: Facts): Generator<Finding> {
  const perMinute = traffic ? (60 * traffic.latest.signInRefusals) / traffic.latest.seconds : 0;
  if (!(perMinute >= SIGN_IN_REFUSALS_PER_MINUTE)) return;
  yield {
    text: `A sign-in attack is in progress: the limiter refuses ${Math.round(perMinute)} attempts a minute.`,
    command: ["limits", "top"],
    explains: ["flood"],
  };
}
