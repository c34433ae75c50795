import { masker } from "../../../agent/mask.ts";
import { mayLose } from "../../../stacks/description/data-loss.ts";
import { checkStack } from "../../../stacks/invariants/check.ts";
import type { Stack } from "../../project/project.ts";
import { nextRuns } from "../../schedules/plan.ts";
import { maskStrings } from "../../terminal/mask.ts";
import { changesSince } from "./behind.ts";
import type { Comparison } from "./compare.ts";
import { impactOf } from "./impact.ts";
import type { Review } from "./render.ts";

export function reviewOf(stack: Required<Stack>, comparison: Comparison): Review {
  const { id, json, environment } = stack;
  const { before, rollback, resources, secrets } = comparison;
  const mask = masker(secrets);
  // This is how users' text is written where Terraform could take it for a template.
  const decoded = (text: string) =>
    text.replace(/\$\{base64decode\(\\?"([\w+/=]*)\\?"\)\}/g, (_, encoded) =>
      Buffer.from(encoded, "base64").toString(),
    );
  const { risks, ...impact } = impactOf(resources, comparison, environment);
  const names = risks.flatMap(({ name }) => (name === undefined || mayLose(environment, name) ? [] : [name]));
  return {
    environment: id,
    isNew: !before,
    ...maskStrings(checkStack(json, environment, process.env), mask),
    changes: [...changesSince({ environment: before, rollback }, stack, mask), ...(comparison.notes ?? [])],
    nextRuns: nextRuns(environment, Date.now()),
    ...impact,
    dataAtRisk: risks.map(({ text }) => mask(text)),
    unallowed: [...new Set(names)],
    resources: resources.map((change) => ({
      ...change,
      settings: maskStrings(change.settings, (text) => mask(decoded(text))),
    })),
  };
}
