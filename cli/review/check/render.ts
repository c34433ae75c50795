import { describeFinding, type Finding, type Verdict } from "../../../stacks/invariants/check.ts";
import type { Clash } from "./neighbours.ts";

type Checked = Omit<Verdict, "findings"> & { readonly findings: readonly (Finding | Clash)[] };

function describeWaivers({ waived, unused }: Checked): string[] {
  return [
    ...waived.flatMap((finding) => [
      `Waived: ${describeFinding(finding)[0]}`,
      `  Risk: ${finding.risk}`,
      `  Reason: ${finding.reason}`,
    ]),
    ...unused.map(({ code, resource }) => `The waiver of ${code} at ${resource} matches nothing. Remove it.`),
  ];
}

export function describeVerdict(id: string, verdict: Checked): string[] {
  const { length } = verdict.findings;
  return [
    `${id}: ${length === 0 ? "no findings" : `${length} finding${length === 1 ? "" : "s"}`}`,
    ...[...(verdict.findings as Finding[]).flatMap(describeFinding), ...describeWaivers(verdict)].map(
      (line) => `  ${line}`,
    ),
  ];
}
