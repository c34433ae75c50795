/** Who the replicas are refusing now. */
import type { Refused } from "../../../middleware/monitor/protocol.ts";
import { bannedRange } from "../../../middleware/request/address.ts";
import type { Host } from "../../host/host.ts";
import { printable, table } from "../../terminal/text.ts";
import { askLimiters } from "./gather.ts";

const SHOWN_PER_RULE = 10;

export interface Top {
  readonly top: readonly Refused[];
  readonly warnings: readonly string[];
}

export async function topOf(host: Host): Promise<Top> {
  const { answers, silent } = await askLimiters(
    host,
    { action: "top" },
    "only the edge refuses anyone, and its log says whom.",
  );
  const all = answers.flatMap(({ top = [] }) => top);
  const summed = [...Map.groupBy(all, ({ rule, subject, shadow }) => `${rule} ${subject} ${shadow}`).values()]
    .map((same) => {
      const first = same[0] as Refused;
      return {
        ...first,
        subject: spelled(first.subject),
        count: same.reduce((sum, { count }) => sum + count, 0),
      };
    })
    .sort((one, other) => other.count - one.count);
  const byRule = [...Map.groupBy(summed, ({ rule }) => rule).values()];
  return { top: byRule.flatMap((rows) => rows.slice(0, SHOWN_PER_RULE)), warnings: silent };
}

/** An IPv6 network as `ban` takes it. */
function spelled(subject: string): string {
  return (
    (/^([0-9a-f]{1,4}-){3}[0-9a-f]{1,4}$/.test(subject) &&
      bannedRange(`${subject.replaceAll("-", ":")}::`)) ||
    subject
  );
}

export function renderTop({ top, warnings }: Top): string {
  const rows = top.map(({ rule, shadow, subject, count }) => [
    shadow ? `${rule} (shadow)` : rule,
    subject,
    String(count),
  ]);
  const hasHashes = top.some(({ subject }) => /^[\w-]{22}/.test(subject));
  return [
    rows.length > 0
      ? table([["RULE", "WHO", "REFUSED IN THE LAST 1-2 MIN"], ...rows])
      : "Nobody was refused in the last minute.",
    ...(hasHashes
      ? ['People and keys are hashed. "usage" with --user, --email, --key or --org shows the hash of one.']
      : []),
    ...warnings.map(printable),
  ].join("\n");
}
