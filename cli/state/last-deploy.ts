/** Where this checkout last deployed an environment. A state on the host cannot say that the host has changed. */

import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { writePrivately } from "../../stacks/checkout/private-file.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { PRIVATE_DIRECTORY } from "../../stacks/secrets/files.ts";
import { readJson } from "../project/app.ts";
import type { Stack } from "../project/project.ts";

export type LastDeploy = Pick<Environment, "engine" | "name">;

const fileOf = ({ root, id }: Stack) => join(root, PRIVATE_DIRECTORY, `${id}.deployed.json`);

export function readLastDeploy(stack: Stack): LastDeploy | undefined {
  return existsSync(fileOf(stack)) ? readJson(fileOf(stack)) : undefined;
}

export function rememberDeploy(stack: Required<Stack>): void {
  const { engine, name } = stack.environment;
  writePrivately(fileOf(stack), JSON.stringify({ engine, name }));
}

export function forgetDeploy(stack: Stack): void {
  rmSync(fileOf(stack), { force: true });
}
