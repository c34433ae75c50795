/**
 * The deploy's process for cdktf: `node background.js <cdktf's process ID>`, in the project's folder. A synth starts it.
 * It ends when that command has ended and nothing has asked it anything for a while.
 */

import { randomUUID } from "node:crypto";
import { existsSync, globSync, rmSync } from "node:fs";
import { enableCompileCache } from "node:module";
import { writePrivately } from "../../stacks/checkout/private-file.ts";
import { findProcess, isRunning } from "../../stacks/checkout/processes.ts";
import { PRIVATE_DIRECTORY, printedFile } from "../../stacks/secrets/files.ts";
import {
  type BackgroundProcess,
  PROCESS_FILE,
  readProcessFile,
} from "../../stacks/state/background-process.ts";
import { listen } from "./server.ts";
import type { Sessions } from "./sessions.ts";

/** Long enough for a Terraform that is run by hand after `cdktf synth`. */
const IDLE_MS = 5 * 60_000;

const cdktf = Number(process.argv[2]);
let lastUse = performance.now();
let sessions: Promise<Sessions> | undefined;
let isDeploying = false;

function loadSessions(): Promise<Sessions> {
  lastUse = performance.now();
  enableCompileCache(`${PRIVATE_DIRECTORY}/cache`);
  sessions ??= import("./sessions.ts").then(({ Sessions }) => new Sessions(process.cwd(), announce));
  return sessions;
}

// A port that something else has taken meanwhile may have been sent the old password.
const last = readProcessFile();
const anew = () => listen({ port: 0, password: randomUUID() }, loadSessions);
const { address } = await (last ? listen(last, loadSessions).catch(anew) : anew());

function announce(isBusy: boolean): void {
  isDeploying = isBusy;
  lastUse = performance.now();
  const self: BackgroundProcess = {
    ...address,
    pid: process.pid,
    started: findProcess(process.pid)?.started,
    isDeploying,
  };
  if (existsSync(PRIVATE_DIRECTORY)) writePrivately(PROCESS_FILE, JSON.stringify(self));
}

announce(false);
// One step's stray failure must not end the others' deploys, with their locks.
process.on("unhandledRejection", () => {});
setInterval(() => {
  if (readProcessFile()?.pid !== process.pid && !isDeploying) process.exit();
  if (isDeploying || isRunning(cdktf)) lastUse = performance.now();
  if (performance.now() - lastUse < IDLE_MS) return;
  for (const file of globSync(printedFile("*"))) rmSync(file, { force: true });
  process.exit();
}, 1000);
