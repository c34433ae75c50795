import { describeFinding, type Finding, type Verdict } from "../../../stacks/invariants/check.ts";
import type { Clash } from "./neighbours.ts";

type Checked = Omit<Verdict, "findings"> & { readonly findings: readonly (Finding | Clash)[] };

export function* describeVerdict(id: string, { findings, waived, unused }: Checked): Generator<string> {
  const { length } = findings;
  yield `${id}: ${length === 0 ? "no findings" : `${length} finding${length === 1 ? "" : "s"}`}`;
  for (const line of (findings as Finding[]).flatMap(describeFinding)) yield `  ${line}`;
  for (const each of waived)
    yield* [`  Waived: ${describeFinding(each)[0]}`, `    Risk: ${each.risk}`, `    Reason: ${each.reason}`];
  for (const { code, resource } of unused)
    yield `  The waiver of ${code} at ${resource} matches nothing. Remove it.`;
}
