/** A deploy is many steps under one Terraform. The first starts a keeper, which holds the lock for them all. */

import { fork } from "node:child_process";
import { hash } from "node:crypto";
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { extname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { findProcess } from "../../stacks/checkout/processes.ts";
import type { StepContext } from "../../stacks/steps.ts";
import { heldWith, lostLock, TOKEN_VARIABLE } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";

const KEEPER = new URL(`./main${extname(import.meta.url)}`, import.meta.url);
const WATCH_MS = 2000;

export interface KeeperOrder {
  readonly context: StepContext;
  readonly terraform: number;
  readonly token: string;
}

/** In the stack's folder while a deploy has the serving release stopped. */
export const STOPPED_MARK = ".terraform/firsthop-stopped";

export type KeeperNews = { say: string } | { failure: string } | { isHeld: true };

export async function withDeployLock(
  docker: Docker,
  { owner, engine, toolsImage }: StepContext,
  terraform: number,
  step: (lockId: string) => Promise<void>,
): Promise<void> {
  const context = { owner, engine, toolsImage };
  const token = process.env[TOKEN_VARIABLE] ?? tokenOf(terraform);
  const held = () => heldWith(docker, context, token);
  const lockId = (await held()) ?? (await startKeeper({ context, terraform, token }).then(held));
  if (!lockId) throw lostLock(context, "deploy");

  // An engine that does not answer is for the step to report.
  const isLost = async () => (await held().catch(() => lockId)) !== lockId;
  const watch = async () => {
    do await sleep(WATCH_MS);
    while (!(await isLost()));
    throw lostLock(context, "deploy");
  };
  await Promise.race([step(lockId), watch()]).catch(async (error) => {
    throw (await isLost()) ? lostLock(context, "deploy") : error;
  });
}

function startKeeper(order: KeeperOrder): Promise<void> {
  // Terraform would wait for a process that has its step's output.
  const keeper = fork(KEEPER, ["keeper", JSON.stringify(order)], { detached: true, stdio: "ignore" });
  return new Promise((resolve, reject) => {
    keeper.on("message", (news: KeeperNews) => {
      if ("say" in news) console.log(news.say);
      else if ("failure" in news) reject(new Failure(news.failure));
      else resolve();
    });
    keeper.on("error", reject);
    keeper.on("disconnect", () =>
      reject(new Failure("The process that takes the lock ended before it had it. Deploy again.")),
    );
  });
}

/** CI machines can agree in both name and process ID, so the folder and the process's start count too. */
function tokenOf(terraform: number): string {
  const { ino, birthtimeNs } = statSync(".", { bigint: true });
  return hash("sha256", [hostname(), ino, birthtimeNs, terraform, findProcess(terraform)?.started].join());
}
