import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { at } from "../../../stacks/terraform/templates.ts";
import { requiredVersion } from "../../../stacks/terraform/version.ts";
import { type Outcome, run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";
import type { Stack } from "../project.ts";
import { parseState, type State, terraformBinary } from "./state.ts";

export type Place = Pick<Stack, "directory" | "workspace">;

export interface RunOptions {
  /** Applied to what Terraform printed, before it goes into an error. */
  readonly mask?: (text: string) => string;
  readonly goodCodes?: readonly number[];
}

/** Runs Terraform in a stack's folder, with no prompts. It must succeed. */
export async function runTerraform(
  place: Place,
  args: readonly string[],
  { mask = (text) => text, goodCodes = [0] }: RunOptions = {},
): Promise<Outcome> {
  const [command = "", ...rest] = args;
  const flags = ["state", "workspace"].includes(command) ? [] : ["-no-color"];
  const outcome = await run(terraformBinary(), [command, ...flags, ...rest], unattended(place));
  if (goodCodes.includes(outcome.code)) return outcome;
  const said = mask(outcome.stderr || outcome.stdout).trim();
  throw new Failure(`${terraformBinary()} ${command} failed:\n${said}`);
}

export function unattended({ directory, workspace }: Place, env: object = {}) {
  const own = { TF_IN_AUTOMATION: "1", TF_INPUT: "0", ...(workspace && { TF_WORKSPACE: workspace }) };
  return { cwd: directory, env: { ...process.env, ...own, ...env } };
}

/** Initializes a folder unless that was last done for the same `inputs`. Says whether it did. */
export async function initializeFor(place: Place, inputs: unknown): Promise<boolean> {
  const marker = join(place.directory, ".terraform/firsthop-initialized");
  // A backend takes what its block leaves out from these, and some keep what they took.
  const variables = Object.entries(process.env).filter(([name]) => /^(TF_(?!VAR_)|PG|AWS_)/.test(name));
  const digest = hash("sha256", JSON.stringify([terraformBinary(), inputs, variables]));
  if (existsSync(marker) && readFileSync(marker, "utf8") === digest) return false;
  rmSync(marker, { force: true });
  await initialize(place);
  mkdirSync(dirname(marker), { recursive: true });
  writeFileSync(marker, digest);
  return true;
}

export async function initialize(place: Place): Promise<void> {
  await runTerraform(place, ["init", "-reconfigure"]);
}

export function backendOf({ json }: Stack): object {
  return { backend: at(json, "terraform", "backend"), cloud: at(json, "terraform", "cloud") };
}

/** Needs no provider, secret or lock. Empty where nothing was deployed. */
export async function pullState(stack: Stack): Promise<State> {
  const file = localStateOf(stack);
  if (!file) {
    const { workspace } = stack;
    const folder = await backendFolder(stack);
    // Some backends make a workspace that is merely read.
    if (workspace && !(await workspacesIn(folder)).includes(workspace)) return {};
    return parseState((await runTerraform({ ...folder, workspace }, ["state", "pull"])).stdout);
  }
  try {
    return parseState(existsSync(file) ? readFileSync(file, "utf8") : "");
  } catch (error) {
    // A parser's message would quote the file, secrets included.
    const cause = (error as NodeJS.ErrnoException).code ?? "it is not JSON";
    throw new Failure(
      `The state in ${file} cannot be read (${cause}). Restore it, from ${file}.backup if need be.`,
    );
  }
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
