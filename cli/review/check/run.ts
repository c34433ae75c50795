import { masker } from "../../../agent/mask.ts";
import { lostHostWarnings } from "../../../stacks/backups/warning.ts";
import {
  checkStack,
  describeFinding,
  type Finding,
  secretsIn,
  type Verdict,
} from "../../../stacks/invariants/check.ts";
import { at } from "../../../stacks/terraform/templates.ts";
import { type Stack, stackOf, synthesizeForReview, unfinishedReason } from "../../project/project.ts";
import { Failure } from "../../terminal/failure.ts";
import { maskStrings } from "../../terminal/mask.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { printable } from "../../terminal/text.ts";
import { type Clash, clashesOf } from "./neighbours.ts";
import { privateFiles, takenByGit } from "./private-files.ts";

export async function check(
  id: string | undefined,
  options: OutputOptions & { readonly sharedState?: boolean },
): Promise<void> {
  const project = await synthesizeForReview();
  const stacks: readonly Stack[] = id === undefined ? project.stacks : [stackOf(project, id)];
  const local = stacks.find(
    ({ json, environment }) => environment && at(json, "terraform", "backend", "local"),
  );
  if (options.sharedState && local) {
    throw new Failure(
      `${local.id} keeps its state in a local file, which a CI runner would lose. Remove its backend and deploy once from the machine that has the file, which moves the state to the host.`,
    );
  }
  const all = project.stacks.flatMap(({ environment }) => environment ?? []);
  const inGit = await takenByGit(project.root);
  const environments = stacks.flatMap(({ id, json, environment }) => {
    if (!environment) return [];
    const mask = masker(secretsIn(json, environment, process.env));
    const inFiles = privateFiles(project.root, environment, inGit);
    const verdict = maskStrings(checkStack(json, environment, process.env, inFiles), mask);
    const findings = [...verdict.findings, ...clashesOf(environment, all)];
    return [{ environment: id, ...verdict, findings, warnings: lostHostWarnings(environment) }];
  });
  const skipped = stacks
    .filter(({ environment }) => !environment)
    .map((stack) => ({
      stack: stack.id,
      reason: unfinishedReason(stack) ?? "It is not a firsthop environment.",
    }));
  const notChecked = skipped.flatMap(({ stack, reason }) => `${stack}: not checked. ${reason}`.split("\n"));
  if (environments.length === 0) throw new Failure(["There is nothing to check.", ...notChecked].join("\n"));

  const lines = [
    ...environments.flatMap((verdict) => [
      ...describeVerdict(verdict.environment, verdict),
      ...verdict.warnings.map((warning) => `  Warning: ${warning}`),
    ]),
    ...notChecked,
  ];
  report(options, {
    data: { environments, skipped },
    text: lines.map(printable).join("\n"),
    found: environments.some(({ findings }) => findings.length > 0),
  });
}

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
