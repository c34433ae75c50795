/** The owner-only files that Terraform reads secrets from, so that none is in the synthesized JSON. */

import { mkdirSync, writeFileSync } from "node:fs";
import type { Environment } from "../description/environment.ts";

export const PRIVATE_DIRECTORY = ".firsthop";

/** Where firsthop's own commands synthesize: here, or under this name and a number. */
export const COMMAND_OUTPUT = `${PRIVATE_DIRECTORY}/out`;

let output = process.env.CDKTF_OUTDIR;

/** For a command that reads the files of the synth that it started. */
export function rememberOutput(folder: string): void {
  output = folder;
}

/** Whether one of firsthop's own commands started this synth. */
export const isForCommand = () => output?.startsWith(COMMAND_OUTPUT) === true;

/** A command has a copy of its own, so that it changes nothing under a deploy. */
export const importedFile = (id: string) =>
  `${isForCommand() ? output : PRIVATE_DIRECTORY}/${id}.dotenv.json`;

/** Where `backend: { local: {} }` keeps the state, as 0.2.0 did with no backend. */
export const defaultStateFile = (id: string) => `${PRIVATE_DIRECTORY}/${id}.tfstate`;

/** What secretsCommand printed, for cdktf. The background process deletes it. */
export const printedFile = (id: string) => `${PRIVATE_DIRECTORY}/${id}.printed.json`;

/** The JSON files that may hold an environment's secrets, the first winning. 0.2.0 generated dev's into the last. */
export function secretFilesOf({ id, isDev, secretsCommand, secretsFile }: Environment): string[] {
  return [
    ...(secretsFile ? [importedFile(id)] : []),
    ...(secretsCommand && !isForCommand() ? [printedFile(id)] : []),
    ...(isDev ? [`${PRIVATE_DIRECTORY}/${id}.secrets.json`] : []),
  ];
}

export function makePrivateDirectory(): void {
  mkdirSync(PRIVATE_DIRECTORY, { recursive: true, mode: 0o700 });
  writeFileSync(`${PRIVATE_DIRECTORY}/.gitignore`, "*\n");
}
