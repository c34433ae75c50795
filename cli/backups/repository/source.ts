/** A scheduled backup, streamed on the host from the agent's container to the one that loads it. */
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { Digest } from "../../../agent/backups/format.ts";
import type { Mount } from "../../../stacks/names.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { KEEPS_OWNERS } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { withHelper } from "../helpers.ts";
import { filesOf, type Manifest } from "../manifest.ts";
import { DRAINING, type Source } from "../restore/job.ts";
import { type Access, type PlacedBackup, type Repository, withRepository } from "./open.ts";

const PIPE_MOUNT = { volume: "", target: "/.firsthop-pipe" };
const PIPE = `${PIPE_MOUNT.target}/pipe`;

export interface Opened {
  readonly repository: Repository;
  /** It has the pipe's volume and any `mounts`, for the other containers to share. */
  readonly holder: Docker.Container;
  sourceOf(backup: PlacedBackup, manifest: Manifest): Source;
}

export function withStream<T>(
  host: Host,
  lock: Lock,
  access: Access,
  mounts: readonly Mount<string>[],
  act: (opened: Opened) => Promise<T>,
): Promise<T> {
  return withHelper(host, lock, { mounts: [PIPE_MOUNT, ...mounts] }, async (holder) => {
    await execOrFail(holder, ["mkfifo", "-m", "666", PIPE]);
    const shared = { lockId: lock.id, volumesFrom: [holder.id] };
    return withRepository(host, access, shared, (repository) => {
      const sourceOf = (backup: PlacedBackup, manifest: Manifest): Source => ({
        manifest,
        volumesFrom: shared.volumesFrom,
        feed: feeder(repository, backup, manifest),
        restoreTree(setting, volume, watch) {
          const target = {
            ...shared,
            mounts: [{ volume, target: "/volume", noCopy: true }],
            capabilities: KEEPS_OWNERS,
          };
          return withRepository(host, access, target, (writer) =>
            watch(writer.restoreTree(backup, setting, "/volume")),
          );
        },
      });
      return act({ repository, holder, sourceOf });
    });
  });
}

function feeder(repository: Repository, backup: PlacedBackup, manifest: Manifest): Source["feed"] {
  const digests = new Map(filesOf(manifest));
  return (file, container, command) => {
    console.error(`Loading ${file}`);
    return receive(repository.copy(backup, file, digests.get(file) as Digest, PIPE), container, command);
  };
}

/** Runs a command with the pipe as its input, while `sent` writes to that. Returns the command's output. */
export async function receive(
  sent: Promise<unknown>,
  container: Docker.Container,
  command: readonly string[],
): Promise<string> {
  const loaded = execOrFail(container, ["sh", "-c", `{ ${DRAINING}; } <${PIPE}`, "sh", ...command], {
    timeoutMs: Infinity,
  });
  // If the sender fails, the command complains too, and the sender's is the reason.
  const blamed = loaded.catch((error) => Promise.race([sent, sleep(5000)]).then(() => Promise.reject(error)));
  return (await Promise.all([blamed, sent]))[0];
}

/** Runs a command with the pipe as its output. */
export const toPipe = (command: readonly string[]) => ["sh", "-c", `exec "$@" >${PIPE}`, "sh", ...command];
