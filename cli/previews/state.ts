/** A preview's state, which is apart from its environment's, and comes and goes with the preview. */
import { globSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isPreviewName, PREVIEW_RESOURCE } from "../../stacks/previews/identity.ts";
import { COMMAND_OUTPUT, PRIVATE_DIRECTORY } from "../../stacks/secrets/files.ts";
import { at } from "../../stacks/terraform/templates.ts";
import type { Stack } from "../project/project.ts";
import {
  backendFolder,
  localStateOf,
  pullState,
  runTerraform,
  workspacesIn,
} from "../project/terraform/run.ts";
import { instancesOf } from "../project/terraform/state.ts";
import { Failure } from "../terminal/failure.ts";

export interface Whereabouts {
  readonly name: string;
  readonly engine?: string;
}

/** Where the state says that the preview is. Undefined if it knows of nothing. Throws if it is another's. */
export async function readWhereabouts(stack: Stack): Promise<Whereabouts | undefined> {
  const state = await pullState(stack);
  const mark = instancesOf(state, "terraform_data").find(({ name }) => name === PREVIEW_RESOURCE);
  const { id, name = "", engine } = (at(mark?.attributes, "input", "value") ?? {}) as Record<string, string>;
  if (id === stack.id && isPreviewName(name)) return { name, engine: engine ?? undefined };
  if (!mark && (state.resources ?? []).every(({ type }) => type === "terraform_data")) return undefined;
  const place = localStateOf(stack) ?? `The workspace ${stack.workspace}`;
  throw new Failure(
    `${place} holds a state that is not that of the preview ${stack.id}, so nothing was changed. Use another ID, or move that state.`,
  );
}

export async function makeState(stack: Stack): Promise<void> {
  const { workspace } = stack;
  if (!workspace) return;
  const folder = await backendFolder(stack);
  if (!(await workspacesIn(folder)).includes(workspace))
    await runTerraform({ ...folder, workspace }, ["workspace", "new", workspace]);
}

export async function removeState(stack: Stack): Promise<void> {
  const [file, { workspace }] = [localStateOf(stack), stack];
  if (file) for (const each of [`${file}.backup`, file]) rmSync(each, { force: true });
  if (!workspace) return;
  const folder = await backendFolder(stack);
  if ((await workspacesIn(folder)).includes(workspace))
    await runTerraform(folder, ["workspace", "delete", "-force", workspace]);
}

/** What its synths left in this checkout: copies of secrets, and a provider each. */
export function removeFiles(root: string, { id }: Stack): void {
  const patterns = [
    `${COMMAND_OUTPUT}*/{stacks,backends}/${id}`,
    `${COMMAND_OUTPUT}*/${id}.dotenv.json`,
    `${PRIVATE_DIRECTORY}/${id}.hub-login.json`,
  ];
  for (const path of globSync(patterns, { cwd: root }))
    rmSync(join(root, path), { recursive: true, force: true });
}
