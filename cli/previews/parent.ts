import { PREVIEW } from "../../stacks/previews/identity.ts";
import { runningStackOf, type Stack, synthesizeProject } from "../project/project.ts";

/** The environment that previews are made from, even if it has no image or source, or no `previews` any more. */
export async function parentStack(root: string, of: string): Promise<Required<Stack>> {
  return runningStackOf(await synthesizeProject(root, { [PREVIEW]: { of } }), of);
}
