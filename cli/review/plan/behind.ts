/** What differs between the host and the code, where either is a rollback. */
import type { Environment } from "../../../stacks/description/environment.ts";
import { RECORD_ADDRESS } from "../../../stacks/record.ts";
import { ROLLED_BACK, type Rollback } from "../../../stacks/rollback.ts";
import { at } from "../../../stacks/terraform/templates.ts";
import type { Stack } from "../../project/project.ts";
import { code } from "./markdown.ts";
import { describeChanges } from "./settings.ts";

/** The settings that a rollback replaces are not the user's changes, so one line stands for them. */
export function changesSince(
  { environment: before, rollback }: { readonly environment?: Environment; readonly rollback?: Rollback },
  { json, environment: after }: Required<Stack>,
  mask: (text: string) => string,
): string[] {
  const isRollback = at(json, "resource", ...RECORD_ADDRESS.split("."), "input", "rollback") !== undefined;
  if (!before?.app || !after.app || !(rollback || isRollback)) return describeChanges(before, after, mask);
  const replaced = Object.fromEntries(ROLLED_BACK.map((key) => [key, at(after.app, key)]));
  const changes = describeChanges({ ...before, app: { ...before.app, ...replaced } }, after, mask);
  if (!rollback || isRollback) return changes;
  const next = after.app.build ? "builds and ships the code" : `ships ${code(after.app.image ?? "")}`;
  return [
    `the host is behind the code: it was rolled back to the image of release ${code(rollback.release)}, and a deploy ${next} again`,
    ...changes,
  ];
}
