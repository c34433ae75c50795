import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Outcome, run } from "../../system/process.ts";
import { Failure } from "../../terminal/failure.ts";
import type { Stack } from "../project.ts";
import { terraformBinary } from "./state.ts";

/** Where Terraform runs, and the variables that it gets besides this process's. */
export interface Place extends Pick<Stack, "directory" | "workspace"> {
  readonly env?: Readonly<Record<string, string>>;
}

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

export function unattended({ directory, workspace, env }: Place) {
  const own = { TF_IN_AUTOMATION: "1", TF_INPUT: "0", ...(workspace && { TF_WORKSPACE: workspace }) };
  // Terraform and its provider are short-lived, and spend less time collecting garbage this way.
  return { cwd: directory, env: { GOGC: "400", ...process.env, ...own, ...env } };
}

const markerOf = ({ directory }: Place) => join(directory, ".terraform/firsthop-initialized");

export function forgetInitialization(place: Place): void {
  rmSync(markerOf(place), { force: true });
}

/** Initializes a folder unless that was last done for the same `inputs`. Says whether it did. */
export async function initializeFor(place: Place, inputs: unknown): Promise<boolean> {
  const marker = markerOf(place);
  // A backend takes what its block leaves out from these, and some keep what they took.
  const variables = Object.entries(process.env).filter(([name]) => /^(TF_(?!VAR_)|PG|AWS_)/.test(name));
  const digest = hash("sha256", JSON.stringify([terraformBinary(), inputs, variables]));
  if (existsSync(marker) && readFileSync(marker, "utf8") === digest) return false;
  forgetInitialization(place);
  await initialize(place);
  mkdirSync(dirname(marker), { recursive: true });
  writeFileSync(marker, digest);
  return true;
}

export async function initialize(place: Place): Promise<void> {
  await runTerraform(place, ["init", "-reconfigure"]);
}
