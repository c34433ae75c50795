import type { Verdict } from "../../../stacks/invariants/check.ts";
import type { Impact } from "./impact.ts";
import { code, fence, fitting, oneLine } from "./markdown.ts";
import type { ResourceChange } from "./resources.ts";

export interface Review extends Verdict, Omit<Impact, "risks"> {
  readonly dataAtRisk: readonly string[];
  /** What `allowDataLoss` must name for a deploy that asks nobody. */
  readonly unallowed: readonly string[];
  readonly environment: string;
  /** The git revision compared with. Absent for a live plan. */
  readonly base?: string;
  readonly isNew: boolean;
  readonly changes: readonly string[];
  readonly nextRuns: readonly string[];
  readonly resources: readonly ResourceChange[];
}

/** The lists and the detail stay under a GitHub comment's 65,536 characters. */
const LIST_BYTES = 6000;
const CHANGES_BYTES = 12_000;
const NEXT_RUNS_BYTES = 2500;
const DETAIL_BYTES = 20_000;
const SIGNS = { create: "+", delete: "-", replace: "!", update: "!" };

export function hasChanges({ changes, resources }: Review): boolean {
  return changes.length + resources.length > 0;
}

export function renderReview(review: Review): string {
  const { environment, base, findings, waived, unused } = review;
  const place = (item: { code: string; resource: string }) => `${code(item.code)} at ${code(item.resource)}`;
  const changes = [...(review.isNew ? ["the whole environment is new"] : []), ...review.changes];
  const unexplained =
    review.resources.length > 0 ? ["nothing in the description; the Terraform detail has the rest"] : [];
  return [
    `## Plan for ${code(environment)}`,
    `Compared with ${base === undefined ? "the host and its state" : `${code(base)}; the host, its state and the secrets were not read`}.`,
    summary(review),
    ...review.cuts,
    ...section(
      "Broken invariants",
      findings.map((each) => `${place(each)}: ${code(each.problem)} ${each.risk} ${each.fix}`),
    ),
    ...section("Waivers", [
      ...waived.map((each) => `${place(each)}: ${each.risk} Reason: ${code(each.reason, 1000)}`),
      ...unused.map((each) => `${place(each)} matches nothing. Reason: ${code(each.reason)}`),
    ]),
    ...section("Data at risk", review.dataAtRisk),
    ...section("What changes", changes.length > 0 ? changes : unexplained, CHANGES_BYTES),
    ...section("What restarts", review.restarts),
    ...section("Requests at risk", review.requestsAtRisk),
    ...section("Next runs", review.nextRuns, NEXT_RUNS_BYTES),
    ...detail(review.resources),
  ].join("\n\n");
}

function section(title: string, lines: readonly string[], bytes = LIST_BYTES): string[] {
  const items = lines.map((line) => `- ${line}`);
  return items.length > 0 ? [`### ${title}`, fitting(items, bytes, "- ").join("\n")] : [];
}

export function summary(review: Review): string {
  const answer = (risks: readonly string[]) => (risks.length > 0 ? "**yes**" : "no");
  const refusal = review.findings.length > 0 ? "**This cannot be deployed: it breaks an invariant.** " : "";
  if (!hasChanges(review)) return `${refusal}No changes.`;
  return `${refusal}Restarts: ${answer(review.restarts)}. Requests at risk: ${answer(review.requestsAtRisk)}. Data at risk: ${answer(review.dataAtRisk)}.`;
}

function detail(resources: readonly ResourceChange[]): string[] {
  if (resources.length === 0) return [];
  const lines = resources.flatMap(({ address, action, settings }) => [
    `${SIGNS[action]} ${oneLine(address)}: ${action}`,
    ...settings.flatMap(({ path, before, after }) => [
      ...(before === undefined ? [] : [`-     ${oneLine(path)} = ${oneLine(before)}`]),
      ...(after === undefined ? [] : [`+     ${oneLine(path)} = ${oneLine(after)}`]),
    ]),
  ]);
  const body = fitting(lines, DETAIL_BYTES).join("\n");
  return [
    `<details><summary>Terraform detail (${resources.length})</summary>`,
    `${fence(body, 3)}diff\n${body}\n${fence(body, 3)}`,
    "</details>",
  ];
}
