/**
 * Whether a release fails clearly more requests than the one before it. This is Wald's sequential probability ratio test,
 * which may be asked after every request, and answers as soon as the evidence is in.
 */
import type { Counts } from "../../agent/health/facts.ts";

export type Sample = Pick<Counts, "requests" | "errors">;

/** A release is never held to a smaller share of errors, however clean the old one was. */
const LEAST_SHARE = 0.015;
/** "Clearly worse" has this many times the odds of an error: 8% against 1.5%, or 39% against 10%. */
const WORSE_ODDS = 5.7;
/** At most one in 10,000 releases that are as good is undone, and one in 1,000 that are clearly worse is kept. */
const UNDO_AT = Math.log(10_000);
const KEEP_AT = -Math.log(1000);
/** Fewer requests than this say too little of the old release by themselves. */
const ENOUGH_REQUESTS = 200;

/** The share that it may well have had: one standard error above the one seen, by Wilson's formula. */
function plausibleShare({ requests, errors }: Sample): number {
  const spread = Math.sqrt((errors * (requests - errors)) / (requests || 1) + 1 / 4);
  return Math.max(LEAST_SHARE, (errors + 1 / 2 + spread) / (requests + 1));
}

/** The logarithm of how much likelier the sample is if its release is clearly worse. */
function evidenceOfWorse({ requests, errors }: Sample, old: Sample): number {
  const share = plausibleShare(old);
  return errors * Math.log(WORSE_ODDS) - requests * Math.log(1 + share * (WORSE_ODDS - 1));
}

export function judge(sample: Sample, old: Sample): "worse" | "fine" | undefined {
  const evidence = evidenceOfWorse(sample, old);
  return evidence >= UNDO_AT ? "worse" : evidence <= KEEP_AT ? "fine" : undefined;
}

/**
 * The old release is judged by its last seconds if they are many, or clearly unlike its past. So one that has just broken
 * cannot block its own fix, and an outage that is over excuses nothing.
 */
export function baselineOf(lifetime: Sample, recent: Sample): Sample {
  const earlier = { requests: lifetime.requests - recent.requests, errors: lifetime.errors - recent.errors };
  const expected = (recent.requests * earlier.errors) / (earlier.requests || 1);
  const hasRecovered = recent.errors < expected - 2.5 * Math.sqrt(expected);
  const hasBroken = evidenceOfWorse(recent, earlier) > UNDO_AT / 3;
  return recent.requests >= ENOUGH_REQUESTS || hasRecovered || hasBroken ? recent : lifetime;
}
