/** A deploy is many steps under one Terraform. The first starts a keeper, which holds the lock for them all. */
import { fork } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, extname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { StepContext } from "../../stacks/steps.ts";
import { heldWith, lostLock, TOKEN_VARIABLE } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";

const KEEPER = new URL(`./main${extname(import.meta.url)}`, import.meta.url);
const CHECKOUT_FILE = ".terraform/firsthop-checkout";
const WATCH_MS = 2000;

export interface KeeperOrder {
  readonly context: StepContext;
  readonly terraform: number;
  readonly token: string;
}

export type KeeperNews = { say: string } | { failure: string } | { isHeld: true };

/** The lock that this process's step runs under. */
export const deployLock = { id: "" };

export async function withDeployLock(
  docker: Docker,
  { owner, engine, toolsImage }: StepContext,
  terraform: number,
  step: () => Promise<void>,
): Promise<void> {
  const context = { owner, engine, toolsImage };
  const token = process.env[TOKEN_VARIABLE] ?? tokenOf(terraform);
  const held = () => heldWith(docker, context, token);
  const lockId = (await held()) ?? (await startKeeper({ context, terraform, token }).then(held));
  if (!lockId) throw lostLock(context, "deploy");
  deployLock.id = lockId;

  // An engine that does not answer is for the step to report.
  const isLost = async () => (await held().catch(() => lockId)) !== lockId;
  const watch = async () => {
    do await sleep(WATCH_MS);
    while (!(await isLost()));
    throw lostLock(context, "deploy");
  };
  await Promise.race([step(), watch()]).catch(async (error) => {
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

/** CI machines can agree in both name and process ID, so each checkout adds a random part. */
function tokenOf(terraform: number): string {
  if (!existsSync(CHECKOUT_FILE)) {
    const draft = `${CHECKOUT_FILE}.${process.pid}`;
    mkdirSync(dirname(draft), { recursive: true });
    writeFileSync(draft, randomUUID());
    try {
      linkSync(draft, CHECKOUT_FILE);
    } catch {
      // A parallel step was first, or this file system has no links.
      if (!existsSync(CHECKOUT_FILE)) writeFileSync(CHECKOUT_FILE, readFileSync(draft));
    }
    rmSync(draft);
  }
  const identity = [readFileSync(CHECKOUT_FILE, "utf8"), hostname(), terraform].join();
  return createHash("sha256").update(identity).digest("hex");
}
