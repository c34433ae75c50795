/**
 * A random seed, which an environment's first deploy draws and its state keeps. Generated secrets come from it, so every
 * machine gets the same. It also salts the versions by which a change of a secret shows.
 * Each formula is here twice: as a Terraform expression, and for the commands.
 */

import { hash } from "node:crypto";
import type { Environment } from "../description/environment.ts";
import { PREVIEW_RESOURCE } from "../previews/identity.ts";
import { secret } from "./names.ts";
import { ACTIONS_KEY } from "./server-actions.ts";

export const SEED_RESOURCE = "seed";
export const VERSIONS_RESOURCE = "secret_versions";

export const seedResourceOf = ({ preview }: Environment) => (preview ? PREVIEW_RESOURCE : SEED_RESOURCE);

const seedOf = (environment: Environment) =>
  `terraform_data.${seedResourceOf(environment)}.triggers_replace.seed`;

export function generatedExpression(environment: Environment, name: string): string {
  const digest = name === ACTIONS_KEY ? "base64sha256" : "sha256";
  return `${digest}(join("/", [${seedOf(environment)}, "${name}"]))`;
}

export const generatedValue = (seed: string, name: string) =>
  hash("sha256", `${seed}/${name}`, name === ACTIONS_KEY ? "base64" : "hex");

export function versionExpression(environment: Environment, name: string): string {
  return `substr(sha256(join("/", [${seedOf(environment)}, "${name}", ${secret(name)}])), 0, 16)`;
}

/** Terraform puts every string into Unicode's composed form. */
export function versionOf(seed: string, name: string, value: string): string {
  return hash("sha256", `${seed}/${name}/${value.normalize()}`).slice(0, 16);
}
