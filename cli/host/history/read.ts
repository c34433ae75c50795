import type Docker from "dockerode";
import { builtImageName } from "../../../stacks/components/app.ts";
import type { Owner } from "../../../stacks/names.ts";
import { Failure } from "../../terminal/failure.ts";
import { unlessMissing } from "../engine/connect.ts";
import { keptTag, ownTags } from "./kept-images.ts";
import { type Entry, type ReleaseRecord, readLedger } from "./ledger.ts";
import { releasesWithLogs } from "./saved-logs.ts";

export type { ReleaseRecord };

/** The last releases, newest first. One that is under way is left out until it has ended. */
export async function readHistory(docker: Docker, owner: Owner): Promise<ReleaseRecord[]> {
  const [{ entries }, tags, withLogs] = await Promise.all([
    readLedger(docker, owner),
    ownTags(docker, owner),
    releasesWithLogs(docker, owner),
  ]);
  const ended = entries.slice((await isUnderWay(docker, entries[0])) ? 1 : 0);
  return ended.map(({ id, at, commit, image, imageId, reference, outcome, isRollback }) => ({
    ...{ id, at, commit, image, imageId, reference, outcome, isRollback },
    keptAs: tags.find(({ name }) => name === keptTag(owner, imageId))?.name,
    hasLogs: withLogs.includes(id),
  }));
}

/** By its ID as an operator types it, or enough of its start to tell it from the others. */
export function findRelease(owner: Owner, releases: readonly ReleaseRecord[], typed: string): ReleaseRecord {
  const wanted = typed.trim().toLowerCase();
  const alike = releases.filter(({ id }) => wanted && id.startsWith(wanted));
  const found = alike.length === 1 ? alike[0] : alike.find(({ id }) => id === wanted);
  if (found) return found;
  throw new Failure(
    alike.length > 1
      ? `The release ${JSON.stringify(typed)} could be ${alike.map(({ id }) => id).join(" or ")}. Give all of its ID.`
      : `${owner.id} has no release ${JSON.stringify(typed)} on record. "firsthop releases ${owner.id}" lists them.`,
  );
}

/**
 * What `app.image` must be to run a release's image again, or undefined if it is gone. Never a build's own
 * tag, which Terraform removes in the very deploy that stops building.
 */
export async function nameToDeploy(
  docker: Docker,
  owner: Owner,
  { image, imageId, keptAs, reference }: ReleaseRecord,
): Promise<string | undefined> {
  const holds = async (name: string) =>
    (await unlessMissing(docker.getImage(name).inspect()))?.Id === imageId;
  if (!image.startsWith(`${builtImageName(owner)}:`) && (await holds(image))) return image;
  // The other nodes do not have the manager's tags.
  return reference?.includes("@") ? reference : keptAs;
}

async function isUnderWay(docker: Docker, entry?: Entry): Promise<boolean> {
  if (entry?.outcome !== "interrupted" || !entry.lockId) return false;
  return (await unlessMissing(docker.getContainer(entry.lockId).inspect()))?.State.Running === true;
}
