import type { Reporter } from "./events.ts";
import { wholeSeconds } from "./responses.ts";
import { type Check, isExceeded, type Verdict } from "./store/meter.ts";

/** A shadow rule is reported only when it would have made the difference. */
export function reportExceeded(report: Reporter, checks: readonly Check[], verdict: Verdict): void {
  const { admitted, waitMs } = verdict;
  for (let index = 0; index < checks.length; index++) {
    const { meter, key } = checks[index] as Check;
    if (!isExceeded(verdict, index) || meter.shadow !== admitted) continue;
    const retryAfter = wholeSeconds(waitMs[index] ?? 0);
    report({ type: admitted ? "shadow-refused" : "refused", rule: meter.rule, key, retryAfter });
  }
}
