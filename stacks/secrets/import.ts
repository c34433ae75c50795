/** Copies secrets from the dotenv file or the command to the files that Terraform reads. */

import { existsSync, readFileSync, rmSync } from "node:fs";
import { claimForSynth, mayBeDeployedByCdktf } from "../checkout/claims.ts";
import { writePrivately } from "../checkout/private-file.ts";
import type { Environment } from "../description/environment.ts";
import { DescriptionError } from "../description/problems.ts";
import { runSecretsCommand } from "./command.ts";
import { pickSecrets, readDotenv } from "./dotenv.ts";
import { importedFile, isForCommand, makePrivateDirectory, printedFile } from "./files.ts";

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
