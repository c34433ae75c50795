/**
 * What a host keeps about an environment's state: the state itself, or which backend has it.
 * It is one file on the volume `<name>-state`. An idle container of that name keeps a prune from taking the volume.
 */

import { Readable } from "node:stream";
import { gunzipSync, gzipSync } from "node:zlib";
import type Docker from "dockerode";
import { taskLabels } from "../../stacks/components/task.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { dockerName, type Owner } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import type { Maintenance } from "../../traefik/maintenance.ts";
import { unlessMissing, unlessStatus } from "../host/engine/connect.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { getFiles } from "../host/engine/tar.ts";
import { IDLE, startTask, type TaskContext } from "../host/engine/task.ts";
import { imageWithShell } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";

const VERSION = 1;
const FOLDER = "/state";
const FILE = `${FOLDER}/record.json.gz`;

export interface HostRecord {
  /** The environment's key. */
  readonly environment: string;
  /** Absent where the state is here. */
  readonly backend?: Environment["backend"];
  /** As Terraform wrote it. */
  readonly state?: string | undefined;
  /** The containers and services that the state knew when it was last saved. One that lacks any is older. */
  readonly units: readonly string[];
  /** From a deploy's first change until its state is saved. The state may then lack what that deploy made. */
  readonly isUnfinished?: boolean;
  /** By secret, the versions that were replaced, the newest first. */
  readonly retiredSecrets?: Readonly<Record<string, readonly string[]>>;
  /** The ID of the repository's key for the last BACKUP_PASSWORD, until it is removed. */
  readonly retiredKey?: string | undefined;
  /** For a preview: the database that previews.seed is done with. */
  readonly seeded?: string;
  /** While the environment is between two edges. */
  readonly maintenance?: Maintenance | undefined;
}

const nameOf = (owner: Owner) => dockerName(owner, "state");

export async function readHostRecord(docker: Docker, context: TaskContext): Promise<HostRecord | undefined> {
  const name = nameOf(context.owner);
  const read = () => unlessMissing(getFiles(docker.getContainer(name), FILE));
  let files = await read();
  if (!files && (await unlessMissing(docker.getVolume(name).inspect()))) {
    await startHolder(docker, context);
    files = await read();
  }
  if (!files?.[0]) return undefined;
  const { version, ...record } = JSON.parse(gunzipSync(files[0]).toString());
  if (version === VERSION) return record;
  throw new Failure(
    `The host keeps the state of ${context.owner.id} in format ${version}, and this firsthop reads ${VERSION}. Upgrade it.`,
  );
}

/** For the holder of the lock. */
export async function writeHostRecord(
  docker: Docker,
  context: TaskContext,
  record: HostRecord,
): Promise<void> {
  const content = gzipSync(JSON.stringify({ version: VERSION, ...record }));
  const command = ["sh", "-c", readScript("cli/state/write-record.sh"), "write", FILE];
  await execOrFail(await startHolder(docker, context), command, { stdin: Readable.from([content]) });
}

export async function removeHostRecord(docker: Docker, owner: Owner): Promise<void> {
  await unlessMissing(docker.getContainer(nameOf(owner)).remove({ force: true }));
  await unlessMissing(docker.getVolume(nameOf(owner)).remove());
}

async function startHolder(docker: Docker, context: TaskContext): Promise<Docker.Container> {
  const name = nameOf(context.owner);
  const holder = docker.getContainer(name);
  const found = await unlessMissing(holder.inspect());
  if (found?.State.Paused) await holder.unpause();
  else if (found && !found.State.Running) await holder.start().catch(unlessStatus(304));
  if (found) return holder;
  await docker.createVolume({ Name: name, Labels: taskLabels(context.owner) });
  await startTask(docker, context, {
    ...IDLE,
    name: "state",
    image: await imageWithShell(docker, context),
    user: "0:0",
    mounts: [{ volume: name, target: FOLDER }],
    tmpfs: { "/tmp": "" },
    memoryMb: 32,
    restart: "always",
  }).catch(unlessStatus(409));
  return holder;
}
