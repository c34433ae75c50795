/** The state in a backend that the description names. None of this needs a provider, a secret or a lock. */

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { at } from "../../stacks/terraform/templates.ts";
import { requiredVersion } from "../../stacks/terraform/version.ts";
import type { Stack } from "../project/project.ts";
import { initializeFor, type Place, runTerraform } from "../project/terraform/run.ts";
import type { State } from "../project/terraform/state.ts";
import { poll } from "../system/poll.ts";
import { pushState } from "./encoding.ts";

const REWRITE_MS = 500;

export function backendOf({ json }: Stack): object {
  return { backend: at(json, "terraform", "backend"), cloud: at(json, "terraform", "cloud") };
}

export function localStateOf({ directory, json }: Stack): string | undefined {
  const path = at(json, "terraform", "backend", "local", "path");
  return typeof path === "string" ? resolve(directory, path) : undefined;
}

export async function workspacesIn(folder: Place): Promise<string[]> {
  return (await runTerraform(folder, ["workspace", "list"])).stdout.split(/[\s*]+/);
}

/** A folder that knows the backend alone, as deep as the stack's so that relative paths agree. */
export async function backendFolder(stack: Stack): Promise<Place> {
  const directory = resolve(stack.directory, "../../backends", stack.id);
  const required_version = requiredVersion(at(stack.json, "terraform", "backend"));
  const config = JSON.stringify({ terraform: { ...backendOf(stack), required_version } });
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, "backend.tf.json"), config);
  // The stack's own workspace may not be there.
  const folder = { directory, workspace: stack.workspace && "default" };
  await initializeFor(folder, config);
  return folder;
}

/** The state's text, or "" where nothing was deployed. A local file may be encrypted. */
export async function readBackend(stack: Stack): Promise<string> {
  const file = localStateOf(stack);
  if (file) return readStateFile(file);
  const { workspace } = stack;
  const folder = await backendFolder(stack);
  // Some backends make a workspace that is merely read.
  if (workspace && !(await workspacesIn(folder)).includes(workspace)) return "";
  return (await runTerraform({ ...folder, workspace }, ["state", "pull"])).stdout;
}

/** Terraform rewrites a local state in place, also while a step runs. So one that looks cut off is read again. */
async function readStateFile(file: string): Promise<string> {
  let text = "";
  await poll(REWRITE_MS, async () => {
    text = existsSync(file) ? readFileSync(file, "utf8") : "";
    return !existsSync(file) || text.trimEnd().endsWith("}");
  });
  return text;
}

/** Overwrites what is there. */
export async function writeBackend(stack: Stack, state: State): Promise<void> {
  await makeWorkspace(stack);
  await pushState({ ...(await backendFolder(stack)), workspace: stack.workspace }, state);
}

export async function makeWorkspace(stack: Stack): Promise<void> {
  const { workspace } = stack;
  if (!workspace) return;
  const folder = await backendFolder(stack);
  if (!(await workspacesIn(folder)).includes(workspace))
    await runTerraform({ ...folder, workspace }, ["workspace", "new", workspace]);
}
