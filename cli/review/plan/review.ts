import { checkStack } from "../../../stacks/invariants/check.ts";
import type { Stack } from "../../project/project.ts";
import { nextRuns } from "../../schedules/plan.ts";
import { masker, maskStrings } from "../../terminal/mask.ts";
import { changesSince } from "./behind.ts";
import type { Comparison } from "./compare.ts";
import { impactOf } from "./impact.ts";
import type { Review } from "./render.ts";
import { changedByUpgrade } from "./upgrade.ts";

export function reviewOf(stack: Required<Stack>, comparison: Comparison): Review {
  const { id, json, environment } = stack;
  const { before, rollback, resources, secrets } = comparison;
  const mask = masker(secrets);
  // This is how users' text is written where Terraform could take it for a template.
  const decoded = (text: string) =>
    text.replace(/\$\{base64decode\(\\?"([\w+/=]*)\\?"\)\}/g, (_, encoded) =>
      Buffer.from(encoded, "base64").toString(),
    );
  return {
    environment: id,
    isNew: !before,
    ...maskStrings(checkStack(json, environment, process.env), mask),
    changes: changesSince({ environment: before, rollback }, stack, mask),
    nextRuns: nextRuns(environment, Date.now()),
    ...impactOf(resources, comparison, environment, changedByUpgrade(stack, comparison)),
    resources: resources.map((change) => ({
      ...change,
      settings: maskStrings(change.settings, (text) => mask(decoded(text))),
    })),
  };
}
