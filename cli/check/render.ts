import { describeFinding, type Verdict } from "../../stacks/invariants/check.ts";

function describeWaivers({ waived, unused }: Verdict): string[] {
  return [
    ...waived.flatMap((finding) => [
      `Waived: ${describeFinding(finding)[0]}`,
      `  Risk: ${finding.risk}`,
      `  Reason: ${finding.reason}`,
    ]),
    ...unused.map(({ code, resource }) => `The waiver of ${code} at ${resource} matches nothing. Remove it.`),
  ];
}

export function describeVerdict(id: string, verdict: Verdict): string[] {
  const { length } = verdict.findings;
  return [
    `${id}: ${length === 0 ? "no findings" : `${length} finding${length === 1 ? "" : "s"}`}`,
    ...[...verdict.findings.flatMap(describeFinding), ...describeWaivers(verdict)].map((line) => `  ${line}`),
  ];
}
