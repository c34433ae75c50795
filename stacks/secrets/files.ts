/** The owner-only files that Terraform reads secrets from, so that none is in the synthesized JSON. */
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { claimForSynth } from "../checkout/claims.ts";
import { writePrivately } from "../checkout/private-file.ts";
import { DescriptionError } from "../description/problems.ts";
import { readDotenv } from "./dotenv.ts";

export const PRIVATE_DIRECTORY = ".firsthop";

/** Where firsthop's own commands synthesize: here, or under this name and a number. */
export const COMMAND_OUTPUT = `${PRIVATE_DIRECTORY}/out`;

let output = process.env.CDKTF_OUTDIR;

/** For a command that reads the files of the synth that it started. */
export function rememberOutput(folder: string): void {
  output = folder;
}

export const generatedFile = (id: string) => `${PRIVATE_DIRECTORY}/${id}.secrets.json`;
/** A command has a copy of its own, so that it changes nothing under a deploy. */
export const importedFile = (id: string) =>
  `${output?.startsWith(COMMAND_OUTPUT) ? output : PRIVATE_DIRECTORY}/${id}.dotenv.json`;

export function makePrivateDirectory(): void {
  mkdirSync(PRIVATE_DIRECTORY, { recursive: true, mode: 0o700 });
  writeFileSync(`${PRIVATE_DIRECTORY}/.gitignore`, "*\n");
}

/** Makes up the named secrets once, and returns the file that keeps them. */
export function generateSecrets(id: string, names: readonly string[]): string {
  const path = generatedFile(id);
  const kept: Record<string, string> = existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {};
  if (names.some((name) => !kept[name])) {
    const fresh = names.map((name) => [name, randomBytes(32).toString("base64url")]);
    keepSecrets(path, { ...Object.fromEntries(fresh), ...kept });
  }
  return path;
}

/** Copies the named secrets out of a dotenv file. A missing file is no fault: review needs no secrets. */
export function importSecrets(id: string, dotenvPath: string, names: readonly string[]): string {
  const path = importedFile(id);
  if (!existsSync(dotenvPath)) {
    claimForSynth(path, "");
    rmSync(path, { force: true });
    return path;
  }
  const { values, faults } = readDotenv(readFileSync(dotenvPath));
  if (faults.length > 0) {
    throw new DescriptionError(
      faults.map((fault) => ({ path: `${id}.secretsFile`, message: `${dotenvPath}: ${fault}` })),
    );
  }
  const anyCase = new Map(Object.entries(values).map(([name, value]) => [name.toUpperCase(), value]));
  const found = names.map((name) => [name, values[name] ?? anyCase.get(name.toUpperCase())]);
  claimForSynth(path, JSON.stringify(found));
  keepSecrets(path, Object.fromEntries(found));
  return path;
}

function keepSecrets(path: string, values: object): void {
  makePrivateDirectory();
  writePrivately(path, JSON.stringify(values, null, 2));
}
