import { checkStack } from "../../stacks/invariants/check.ts";
import { masker } from "../mask.ts";
import type { Stack } from "../project.ts";
import { maskStrings } from "../redact.ts";
import type { Comparison } from "./compare.ts";
import { impactOf } from "./impact.ts";
import type { Review } from "./render.ts";
import { describeChanges } from "./settings.ts";

export function reviewOf(
  { id, json, environment }: Required<Stack>,
  { before, resources, secrets }: Comparison,
): Review {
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
    changes: before ? describeChanges(before, environment, mask) : [],
    ...impactOf(resources, before, environment),
    resources: resources.map((change) => ({
      ...change,
      settings: maskStrings(change.settings, (text) => mask(decoded(text))),
    })),
  };
}
