/**
 * One backup, restore, deploy or repair at a time in an environment. The lock is a container with a
 * fixed name, which runs while its holder's heartbeat arrives. Tasks that run in its process namespace
 * end with it. One that has exited belongs to a holder that was killed.
 */

import { hostname, userInfo } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { exactly } from "../../../agent/text.ts";
import { isForeign, isHelper, isServer, type Trait } from "../../../stacks/components/index.ts";
import { taskKind } from "../../../stacks/components/task.ts";
import { dockerName, LABELS, type Owner } from "../../../stacks/names.ts";
import { markPlannedWork } from "../../alerts/planned-work.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import { hasStatus, unlessMissing, unlessStatus } from "../engine/connect.ts";
import { listContainers } from "../engine/containers.ts";
import { ensureImage } from "../engine/images.ts";
import { CONFINED, type TaskContext } from "../engine/task.ts";
import { afterHeartbeat, heartbeat, SILENCE_SECONDS } from "./heartbeat.ts";
import { type Killer, killLeftovers, killOnUnlock } from "./kill-on-unlock.ts";

const HOLDER = { work: "firsthop.lock.work", by: "firsthop.lock.by" } as const;
/** Long enough for a holder that has just ended to be gone. */
const MOMENT_MS = 5000;
const QUEUE_MS = 30 * 60_000;
/** A restore and a repair were agreed to for the host as it was, so they do not queue. */
const WAIT_MS = {
  backup: QUEUE_MS,
  deploy: QUEUE_MS,
  drill: QUEUE_MS,
  restore: MOMENT_MS,
  "Postgres upgrade": MOMENT_MS,
  repair: MOMENT_MS,
  download: MOMENT_MS,
};
/** These read only the repository. Each has a lock of its own, and so holds up no deploy. */
const APART: readonly string[] = ["drill", "download"];
/** These may stop containers on purpose. */
const DISRUPTIVE: readonly string[] = ["deploy", "restore", "repair", "Postgres upgrade"];
const RELEASE_MS = 15_000;

/** A helper's volume hides its image's programs. */
const hasShell: Trait = (role) => isServer(role) && !isForeign(role) && !isHelper(role);

export interface Claim {
  readonly work: keyof typeof WAIT_MS;
  /** Gets the line that says who is being waited for. */
  readonly onWait?: (line: string) => void;
  /** Ends a wait for another holder. */
  readonly signal?: AbortSignal;
}

export interface Lock {
  readonly id: string;
  /** Resolves if the lock goes before it is released. */
  readonly lost: Promise<unknown>;
  /** The same container, in which commands now end with the lock. */
  killOnUnlock(container: Docker.Container): Docker.Container;
  release(): Promise<void>;
}

export async function withLock<T>(
  docker: Docker,
  context: TaskContext,
  work: Claim["work"],
  act: (lock: Lock) => Promise<T>,
): Promise<T> {
  const lock = await takeLock(docker, context, { work });
  try {
    return await Promise.race([act(lock), lock.lost.then(() => Promise.reject(lostLock(context, work)))]);
  } finally {
    await lock.release();
  }
}

export function lostLock({ owner }: TaskContext, work: Claim["work"]): Failure {
  return new Failure(
    `The ${work} stopped because it lost the lock on ${owner.id}: the engine restarted, heard nothing from this machine for ${SILENCE_SECONDS} s, or had ${lockName(owner, work)} removed. Run it again.`,
  );
}

/** What the environment is locked for just now, if anything. */
export async function currentWork(docker: Docker, context: TaskContext): Promise<string | undefined> {
  const found = await inspectLock(docker, context);
  return found?.State.Running ? found.Config.Labels[HOLDER.work] : undefined;
}

export async function takeLock(docker: Docker, context: TaskContext, claim: Claim): Promise<Lock> {
  const { work, onWait = log, signal } = claim;
  const deadline = performance.now() + WAIT_MS[work];
  const labels = { [HOLDER.work]: work, [HOLDER.by]: `${userName()}@${hostname()}` };
  const image = await imageWithShell(docker, context);
  let announced: string | undefined;
  for (;;) {
    const found = await inspectLock(docker, context, work);
    if (!found) {
      const lock = await create(docker, context, image, labels);
      if (lock) return lock;
    } else if (!found.State.Running) {
      await clearAbandoned(docker, context, found);
    } else if (performance.now() > deadline) {
      throw new Failure(
        `${holderOf(context, found)}, so this ${work} did not go ahead. Run it again when that has ended. To end it by force, run "docker kill ${found.Name.slice(1)}" on the host.`,
      );
    } else {
      if (announced !== found.Id)
        onWait(`${holderOf(context, found)}. Waiting for up to ${exactly(WAIT_MS[work])}.`);
      announced = found.Id;
      await sleep(400, undefined, { signal });
    }
    await sleep(100);
  }
}

function lockName(owner: Owner, work = ""): string {
  return dockerName(owner, APART.includes(work) ? `lock.${work}` : "lock");
}

function inspectLock(docker: Docker, { owner }: TaskContext, work?: Claim["work"]) {
  return unlessMissing(docker.getContainer(lockName(owner, work)).inspect());
}

function holderOf({ owner }: TaskContext, { Config: { Labels }, Created }: Docker.ContainerInspectInfo) {
  const since = `${Created.slice(0, 19).replace("T", " ")} UTC`;
  return `${owner.id} is held by a ${Labels[HOLDER.work]} that ${Labels[HOLDER.by]} began at ${since}`;
}

/** Undefined if another got there first. */
async function create(
  docker: Docker,
  { owner }: TaskContext,
  image: string,
  labels: Record<string, string>,
): Promise<Lock | undefined> {
  const container = await docker
    .createContainer({
      name: lockName(owner, labels[HOLDER.work]),
      Image: image,
      Entrypoint: afterHeartbeat(),
      // Not labelled as the environment's: it is there before the first deploy, and as a destroy returns.
      Labels: { [LABELS.role]: taskKind.role, ...labels },
      Healthcheck: { Test: ["NONE"] },
      OpenStdin: true,
      StdinOnce: true,
      HostConfig: { ...CONFINED, NetworkMode: "none", ReadonlyRootfs: true },
    })
    .catch(unlessStatus(409));
  if (!container) return undefined;
  const beats = heartbeat();
  const killers: Killer[] = [];
  const remove = () => container.remove({ force: true, v: true }).catch(() => {});
  try {
    const attachment = { hijack: true, stream: true, stdin: true, stdout: true };
    const connection = await container.attach(attachment);
    const lost = new Promise((resolve) => connection.on("end", resolve).on("error", resolve).resume());
    beats.pipe(connection);
    await container.start();
    const unmark = DISRUPTIVE.includes(labels[HOLDER.work] ?? "")
      ? markPlannedWork(docker, owner)
      : undefined;
    void lost.then(unmark);
    return {
      id: container.id,
      lost,
      killOnUnlock(other) {
        const killer = killOnUnlock(other, container.id);
        killers.push(killer);
        return killer.container;
      },
      async release() {
        unmark?.();
        const removed = Promise.all(killers.map((each) => each.kill())).then(remove);
        // A host that does not answer is left to notice the silence.
        await Promise.race([removed, sleep(RELEASE_MS, undefined, { ref: false })]);
        beats.end();
      },
    };
  } catch (error) {
    await remove();
    beats.end();
    if (hasStatus(error, 404, 409)) return undefined;
    throw new Failure(
      `The lock of ${owner.id} could not start from the image ${image} (${(error as Error).message.trim()}). Check toolsImage, and the host's free space.`,
    );
  }
}

async function clearAbandoned(
  docker: Docker,
  { owner }: TaskContext,
  { Id, State }: Docker.ContainerInspectInfo,
): Promise<void> {
  const lock = docker.getContainer(Id);
  if (State.Status === "created") {
    const isStarting = async () => (await unlessMissing(lock.inspect()))?.State.Status !== "created";
    if (await poll(MOMENT_MS, isStarting)) return;
  } else {
    const servers = await listContainers(docker, owner, hasShell);
    const running = servers.filter((server) => server.State === "running");
    await Promise.all(
      running.map((server) =>
        killLeftovers(docker.getContainer(server.Id), Id).catch(unlessStatus(404, 409)),
      ),
    );
  }
  // Without force, so that the engine refuses if it has started after all.
  await lock.remove({ v: true }).catch(unlessStatus(404, 409));
}

/** The tools image may have been pruned, or not be pulled yet. A server's will do, and needs no registry. */
export async function imageWithShell(docker: Docker, { owner, toolsImage }: TaskContext): Promise<string> {
  const isThere = (image: string) => unlessMissing(docker.getImage(image).inspect());
  if (await isThere(toolsImage)) return toolsImage;
  for (const { ImageID } of await listContainers(docker, owner, hasShell))
    if (await isThere(ImageID)) return ImageID;
  await ensureImage(docker, toolsImage);
  return toolsImage;
}

/** In a container, a user may have no name. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `uid ${process.getuid?.()}`;
  }
}
