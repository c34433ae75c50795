/** Removes what older releases left. It only ever removes names, never by force, so the engine spares what is in use. */

import type Docker from "dockerode";
import { isRelease } from "../../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../../stacks/names.ts";
import { stopAwaiting } from "../../backups/awaiting.ts";
import { forgetRestores } from "../../backups/restore/records.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { roleOf } from "../../host/engine/containers.ts";
import { removeLeftTasks, type TaskContext } from "../../host/engine/task.ts";
import { isKeptTag, keepImage, keptTag, ownTags } from "../../host/history/kept-images.ts";
import {
  type Brought,
  type Ledger,
  readLedger,
  removeLedger,
  writeLedger,
} from "../../host/history/ledger.ts";
import { imagesToKeep, logsToKeep } from "../../host/history/retention.ts";
import { releasesWithLogs, removeLogs } from "../../host/history/saved-logs.ts";
import type { Runtime } from "../../host/runtimes/runtime.ts";
import { removeMigration } from "../../migrations/attempt.ts";
import type { Deploy } from "../deploy.ts";
import { removeReservation } from "../reservation.ts";
import { orWarn } from "./record.ts";

export async function tidy(runtime: Runtime, owner: Owner, ledger: Ledger): Promise<void> {
  const { docker } = runtime;
  const [brought] = await Promise.all([
    tidyImages(runtime, owner, ledger.brought, imagesToKeep(ledger.entries)),
    tidyLogs(docker, owner, logsToKeep(ledger.entries)),
  ]);
  if (brought.length < ledger.brought.length) await writeLedger(docker, owner, { ...ledger, brought });
}

/** Last in a destroy, even of an environment that never served. A pulled image that served stays, as Traefik's does. */
export async function forget({ runtime }: Pick<Deploy, "runtime">, input: TaskContext): Promise<void> {
  const { owner } = input;
  const { docker } = runtime;
  const remove = async () => {
    // An interrupted one holds its image, and the volume that Terraform is waiting to remove.
    await Promise.all([
      removeMigration(docker, input),
      removeLeftTasks(docker, input),
      forgetRestores(docker, owner),
      stopAwaiting(docker, owner),
    ]);
    const { entries, brought } = await readLedger(docker, owner);
    const last = entries.find(({ outcome }) => outcome === "serving") ?? entries[0];
    await tidyImages(
      runtime,
      owner,
      brought.filter(({ imageId }) => imageId !== last?.imageId),
      [],
    );
    await tidyLogs(docker, owner, []);
    await removeLedger(docker, owner);
  };
  await Promise.all([orWarn(remove()), removeReservation(docker, owner)]);
}

async function tidyLogs(docker: Docker, owner: Owner, kept: readonly string[]): Promise<void> {
  const old = (await releasesWithLogs(docker, owner)).filter((id) => !kept.includes(id));
  await Promise.all(old.map((id) => removeLogs(docker, owner, id)));
}

/** Returns those of `brought` that are still firsthop's to remove. */
async function tidyImages(
  runtime: Runtime,
  owner: Owner,
  brought: readonly Brought[],
  kept: readonly string[],
): Promise<Brought[]> {
  const { docker } = runtime;
  const [tags, containers] = await Promise.all([
    ownTags(docker, owner),
    docker.listContainers({ all: true }),
  ]);
  // After a failed release, Terraform removes a built image without waiting for its containers, and the engine
  // refuses. With a second tag, it only removes the first.
  const own = containers.filter((each) => each.Labels[LABELS.name] === owner.name && isRelease(roleOf(each)));
  const isDestroy = kept.length === 0;
  const held = new Set(isDestroy ? [] : own.map(({ ImageID }) => ImageID));
  for (const imageId of held)
    if (!tags.some((tag) => tag.imageId === imageId)) await unlessMissing(keepImage(docker, owner, imageId));
  const isWanted = (imageId: string) => kept.includes(imageId) || held.has(imageId);

  for (const { name, imageId } of tags) if (!isWanted(imageId)) await removeName(docker, name);
  const left: Brought[] = [];
  for (const each of brought) {
    const isUsed = isWanted(each.imageId) || containers.some(({ ImageID }) => ImageID === each.imageId);
    if (isUsed || !(await removeBrought(runtime, owner, each))) left.push(each);
  }
  return left;
}

/** False if another environment keeps it for a rollback. */
async function removeBrought(runtime: Runtime, owner: Owner, { name, imageId, reference }: Brought) {
  const { docker } = runtime;
  const inspect = (image: string, engine = docker) => unlessMissing(engine.getImage(image).inspect());
  const tags = (await inspect(imageId))?.RepoTags ?? [];
  if (tags.some((tag) => isKeptTag(tag) && tag !== keptTag(owner, imageId))) return false;
  // The name may have moved on to a newer image.
  if ((await inspect(name))?.Id === imageId) await removeName(docker, name);
  // That leaves one with only its digest, which is also how a swarm's other nodes have it.
  for (const engine of await runtime.engines()) {
    const image = await inspect(engine === docker ? imageId : (reference ?? imageId), engine);
    if (image && (image.RepoTags ?? []).every((tag) => tag.includes("@"))) await removeName(engine, image.Id);
  }
  return true;
}

function removeName(docker: Docker, name: string): Promise<unknown> {
  return docker.getImage(name).remove().catch(unlessStatus(404, 409));
}
