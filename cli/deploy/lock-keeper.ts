/** Takes the lock for a deploy, tells the step that started it, and holds on until Terraform has exited. */
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { connect } from "../host/engine/connect.ts";
import { AlreadyHeld, takeLock } from "../host/lock/lock.ts";
import { describeError } from "../terminal/failure.ts";
import { type KeeperNews, type KeeperOrder, STOPPED_MARK } from "./lock.ts";

const WATCH_MS = 50;

const { context, terraform, token }: KeeperOrder = JSON.parse(process.argv[3] as string);
const tell = (news: KeeperNews) => new Promise((resolve) => process.send?.(news, resolve));

function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // In a container with no init, a killed process may stay a zombie for good.
    return process.platform !== "linux" || !/\) Z [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

async function terraformExit(): Promise<undefined> {
  while (isRunning(terraform)) await sleep(WATCH_MS);
}

/** No step is left to do it if Terraform is interrupted, or fails by itself. */
async function resumeIfCutShort(docker: Docker): Promise<void> {
  if (!existsSync(STOPPED_MARK) || isRunning(terraform)) return;
  const { resumeServing } = await import("./serving.ts");
  await resumeServing(docker, context.owner).catch(() => {});
}

const exited = terraformExit();
try {
  const docker = await connect(context.engine);
  const taking = takeLock(docker, context, { work: "deploy", token, say: (say) => tell({ say }) });
  // The pause lets a lock that is half made be finished, and so removed.
  const lock = await Promise.race([taking, exited.then(() => sleep(2000, undefined))]);
  if (lock) {
    await tell({ isHeld: true });
    await Promise.race([exited, lock.lost]);
    await resumeIfCutShort(docker);
    await lock.release();
  }
} catch (error) {
  await tell(error instanceof AlreadyHeld ? { isHeld: true } : { failure: describeError(error) });
}
process.exit();
