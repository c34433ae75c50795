/**
 * cdktf runs no code of firsthop's but the synth. So the synth starts the deploy's process, in the background.
 * Its address stays the same from one synth to the next, because Terraform must be initialized again for a new one.
 */

import { spawn } from "node:child_process";
import { hash } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { extname, join } from "node:path";
import { cdktfCommand, claimForSynth } from "../checkout/claims.ts";
import { writePrivately } from "../checkout/private-file.ts";
import { findProcess } from "../checkout/processes.ts";
import type { Environment } from "../description/environment.ts";
import { isForCommand, PRIVATE_DIRECTORY } from "../secrets/files.ts";
import { ADDRESS_FILE, type ProcessAddress, provisionerSettings, stackUrl, USER } from "./process-address.ts";

const PROGRAM = createRequire(import.meta.url).resolve(`#background${extname(import.meta.url)}`);
const START_MS = 20_000;

/** The process writes this as it starts, and whenever a deploy begins or ends. */
export const PROCESS_FILE = `${PRIVATE_DIRECTORY}/process.json`;

export interface BackgroundProcess extends ProcessAddress {
  readonly pid: number;
  /** Tells it from a later process with the same number. */
  readonly started?: string | undefined;
  readonly isDeploying: boolean;
}

export function readProcessFile(): BackgroundProcess | undefined {
  return existsSync(PROCESS_FILE) ? JSON.parse(readFileSync(PROCESS_FILE, "utf8")) : undefined;
}

let address: ProcessAddress | undefined;

/** Leaves the process's address in the stack's folder. It is apart from cdk.tf.json, which holds no password. */
export function connectToBackgroundProcess(
  folder: string,
  id: string,
  backend: Environment["backend"],
): void {
  const outdir = process.env.CDKTF_OUTDIR;
  if (!outdir || isForCommand()) return;
  address ??= startProcess(outdir);
  // Terraform copies the password into its own files there, and a plan file holds every secret.
  mkdirSync(folder, { recursive: true });
  chmodSync(folder, 0o700);
  writePrivately(join(folder, ADDRESS_FILE), provisionerSettings(address, id));

  const url = stackUrl(address, id);
  const http = {
    address: url,
    lock_address: url,
    unlock_address: url,
    username: USER,
    password: address.password,
  };
  const override = join(folder, "backend_override.tf.json");
  if (backend) rmSync(override, { force: true });
  else writePrivately(override, JSON.stringify({ terraform: { backend: { http } } }));
  forgetOtherBackend(folder, backend ?? http);
}

/** Each synth replaces the last process, whose variables and code may be out of date, unless that is deploying. */
function startProcess(outdir: string): ProcessAddress {
  const { DOCKER_HOST, DOCKER_CONTEXT } = process.env;
  claimForSynth(PROCESS_FILE, JSON.stringify([outdir, DOCKER_HOST, DOCKER_CONTEXT]));
  const last = readProcessFile();
  const isRunning = () => last?.started !== undefined && findProcess(last.pid)?.started === last.started;
  if (last && isRunning()) {
    if (last.isDeploying) return last;
    process.kill(last.pid);
    waitUntil(() => !isRunning());
  }
  const args = [PROGRAM, String(cdktfCommand()?.pid ?? "")];
  const child = spawn(process.execPath, args, { detached: true, stdio: "ignore" });
  child.unref();
  waitUntil(() => ![undefined, last?.pid].includes(readProcessFile()?.pid));
  return readProcessFile() as BackgroundProcess;
}

/** A synth cannot await. */
function waitUntil(isDone: () => boolean): void {
  const deadline = performance.now() + START_MS;
  while (!isDone()) {
    if (performance.now() > deadline)
      throw new Error(
        `The deploy's process did not start. Run "node ${PROGRAM}" to see why, or use "firsthop deploy".`,
      );
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  }
}

/** Terraform would offer to copy the state from the backend that it last had. That is `firsthop deploy`'s job. */
function forgetOtherBackend(folder: string, backend: object): void {
  const marker = join(folder, ".terraform/firsthop-backend");
  const digest = hash("sha256", JSON.stringify(backend));
  if (existsSync(marker) && readFileSync(marker, "utf8") === digest) return;
  rmSync(join(folder, ".terraform/terraform.tfstate"), { force: true });
  writePrivately(marker, digest);
}
