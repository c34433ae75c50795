/** A preview's state, which is apart from its environment's, and comes and goes with the preview. */

import { globSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isPreviewName, PREVIEW_RESOURCE } from "../../stacks/previews/identity.ts";
import { COMMAND_OUTPUT, defaultStateFile, PRIVATE_DIRECTORY } from "../../stacks/secrets/files.ts";
import { at } from "../../stacks/terraform/templates.ts";
import type { Stack } from "../project/project.ts";
import { runTerraform } from "../project/terraform/run.ts";
import { instancesOf } from "../project/terraform/state.ts";
import { backendFolder, localStateOf, workspacesIn } from "../state/backend.ts";
import { pullState, whereIs } from "../state/find.ts";
import { Failure } from "../terminal/failure.ts";

export interface Whereabouts {
  readonly name: string;
  readonly engine?: string;
}

/** Where the state says that the preview is. Undefined if it knows of nothing. Throws if it is another's. */
export async function readWhereabouts(stack: Required<Stack>): Promise<Whereabouts | undefined> {
  const state = await pullState(stack);
  const mark = instancesOf(state, "terraform_data").find(({ name }) => name === PREVIEW_RESOURCE);
  const { id, name = "", engine } = (at(mark?.attributes, "input", "value") ?? {}) as Record<string, string>;
  if (id === stack.id && isPreviewName(name)) return { name, engine: engine ?? undefined };
  if (!mark && (state.resources ?? []).every(({ type }) => type === "terraform_data")) return undefined;
  throw new Failure(
    `The state ${whereIs(stack)} is not that of the preview ${stack.id}, so nothing was changed. Use another ID, or move that state.`,
  );
}

/** One on the host has gone with the preview's volumes. 0.2.0 kept a file in its place. */
export async function removeState(stack: Required<Stack>): Promise<void> {
  const { workspace, environment, root, id } = stack;
  const file = environment.backend ? localStateOf(stack) : join(root, defaultStateFile(id));
  if (file) for (const each of [`${file}.backup`, file]) rmSync(each, { force: true });
  if (!workspace) return;
  const folder = await backendFolder(stack);
  if ((await workspacesIn(folder)).includes(workspace))
    await runTerraform(folder, ["workspace", "delete", "-force", workspace]);
}

/** What its synths left in this checkout: copies of secrets, and a provider each. */
export function removeFiles({ root, id }: Stack): void {
  const patterns = [
    `${COMMAND_OUTPUT}*/{stacks,backends}/${id}`,
    `${COMMAND_OUTPUT}*/${id}.dotenv.json`,
    `${PRIVATE_DIRECTORY}/${id}.{hub-login.json,deployed.json,tfstate.moved}`,
  ];
  for (const path of globSync(patterns, { cwd: root }))
    rmSync(join(root, path), { recursive: true, force: true });
}
