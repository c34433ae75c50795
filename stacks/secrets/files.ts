/** The owner-only files that Terraform reads secrets from, so that none is in the synthesized JSON. */

import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { claimForSynth, mayBeDeployedByCdktf } from "../checkout/claims.ts";
import { writePrivately } from "../checkout/private-file.ts";
import type { Environment } from "../description/environment.ts";
import { DescriptionError } from "../description/problems.ts";
import { runSecretsCommand } from "./command.ts";
import { pickSecrets, readDotenv } from "./dotenv.ts";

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
const importedFile = (id: string) => `${isForCommand() ? output : PRIVATE_DIRECTORY}/${id}.dotenv.json`;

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

/**
 * Copies the named secrets to where Terraform reads them. A missing file is no fault, as review needs no secrets.
 * Returns why secretsCommand failed, if it did: that stops only this environment's plan.
 */
export function importSecrets(environment: Environment, names: readonly string[]): string | undefined {
  const { id, secretsFile, secretsCommand } = environment;
  if (secretsFile) importFile(id, secretsFile, names);
  // firsthop's own commands run it themselves, and only if they need a secret.
  if (!secretsCommand || isForCommand() || !mayBeDeployedByCdktf(id)) return undefined;
  const { values, fault } = runSecretsCommand(id, secretsCommand, ".");
  if (values) copySecrets(printedFile(id), values, names);
  return fault;
}

function importFile(id: string, dotenvPath: string, names: readonly string[]): void {
  const path = importedFile(id);
  if (!existsSync(dotenvPath)) {
    claimForSynth(path, "");
    rmSync(path, { force: true });
    return;
  }
  const { values, faults } = readDotenv(readFileSync(dotenvPath));
  if (faults.length > 0) {
    throw new DescriptionError(
      faults.map((fault) => ({ path: `${id}.secretsFile`, message: `${dotenvPath}: ${fault}` })),
    );
  }
  copySecrets(path, values, names);
}

function copySecrets(path: string, values: Readonly<Record<string, string>>, names: readonly string[]): void {
  const found = pickSecrets(values, names);
  claimForSynth(path, JSON.stringify(found));
  makePrivateDirectory();
  writePrivately(path, JSON.stringify(found, null, 2));
}
