/** A state as text. OpenTofu encrypts it if TF_ENCRYPTION says so, and only OpenTofu can undo that. */

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Place, runTerraform } from "../project/terraform/run.ts";
import { parseState, type State } from "../project/terraform/state.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";

const FILE = "terraform.tfstate";

/** `where` starts the sentence that says it cannot be read. */
export async function decodeState(text: string, where: string): Promise<State> {
  let parsed: State & { readonly encrypted_data?: string };
  try {
    parsed = parseState(text);
  } catch {
    // A parser's message would quote the text, secrets included.
    throw new Failure(`The state ${where} cannot be read (it is not JSON). Restore it from a copy.`);
  }
  if (parsed.encrypted_data === undefined) return parsed;
  return inScratch(async (place) => {
    writeFileSync(join(place.directory, FILE), text);
    const { stdout } = await runTerraform(place, ["state", "pull"]).catch((error) => {
      throw new Failure(
        `The state ${where} is encrypted by OpenTofu, and did not open. Set TERRAFORM_BINARY_NAME=tofu, and TF_ENCRYPTION as the last deploy had it.\n${reasonOf(error)}`,
      );
    });
    return parseState(stdout);
  });
}

export async function encodeState(state: State): Promise<string> {
  if (!process.env.TF_ENCRYPTION) return JSON.stringify(state);
  return inScratch(async (place) => {
    await pushState(place, state);
    return readFileSync(join(place.directory, FILE), "utf8");
  });
}

/** Writes a state to the backend of an initialized folder, whatever is there. */
export function pushState(place: Place, state: State): Promise<unknown> {
  return inScratch(({ directory }) => {
    const file = join(directory, FILE);
    writeFileSync(file, JSON.stringify(state));
    return runTerraform(place, ["state", "push", "-force", file]);
  });
}

/** In a folder for the owner alone, whose backend is the local file. */
async function inScratch<T>(work: (place: Place) => Promise<T>): Promise<T> {
  const directory = mkdtempSync(join(tmpdir(), "firsthop-state-"));
  try {
    return await work({ directory, workspace: "default" });
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}
