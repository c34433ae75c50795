/**
 * An environment has a limited number of places for previews. Each is taken, as an empty volume, before anything else
 * is made, and given back last. So one that failed to come up counts too, as its stores may be running.
 */
import type Docker from "dockerode";
import { dockerName, LABELS, type Owner } from "../../stacks/names.ts";
import { previewName, splitPreviewKey } from "../../stacks/previews/identity.ts";
import type { Preview } from "../../stacks/previews/settings.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import type { Host } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";

/** Not the labels of an environment, whose drift it would be. */
const PLACE = { of: "firsthop.preview.of", id: "firsthop.preview.id" } as const;

const placeOf = (owner: Owner) => dockerName(owner, "place");

export interface Place {
  readonly id: string;
  readonly name: string;
  readonly since: string;
}

/** Oldest first. A prune may take the volume, so a preview's networks count too. */
export async function takenPlaces(docker: Docker, of: Owner): Promise<Place[]> {
  const [{ Volumes }, networks] = await Promise.all([
    docker.listVolumes({ filters: { label: [`${PLACE.of}=${of.name}`] } }),
    docker.listNetworks({ filters: { label: [LABELS.name] } }),
  ]);
  const seen = [
    ...(Volumes ?? []).map((volume) => [volume.Labels[PLACE.id], Object(volume).CreatedAt]),
    ...networks.flatMap(({ Labels = {}, Created }) => {
      const id = splitPreviewKey(Labels[LABELS.environment] ?? "")?.id;
      return id && Labels[LABELS.name] === previewName(of.name, id) ? [[id, Created]] : [];
    }),
  ]
    .map(([id, at]) => ({ id, name: previewName(of.name, id), since: new Date(at).toISOString() }))
    .sort((a, b) => a.since.localeCompare(b.since));
  return seen.filter(({ id }, index) => seen.findIndex((each) => each.id === id) === index);
}

/** Says whether it is newly taken. The lock is for the count alone, so previews come up side by side. */
export function takePlace({ docker, owner, toolsImage }: Host, { id, of, max }: Preview): Promise<boolean> {
  const counter = { id: `The list of ${of.id}'s previews`, name: previewName(of.name, "_places") };
  return withLock(docker, { owner: counter, toolsImage }, "deploy", async () => {
    const ids = (await takenPlaces(docker, of)).map((place) => place.id);
    if (ids.includes(id)) return false;
    if (ids.length >= max) {
      throw new Failure(
        `${of.id} has no room for another preview: previews.max is ${max}, and it has ${ids.join(", ")}. Run "firsthop preview down ${of.id} ${ids[0]}", or raise previews.max.`,
      );
    }
    await docker.createVolume({ Name: placeOf(owner), Labels: { [PLACE.of]: of.name, [PLACE.id]: id } });
    return true;
  });
}

/** Says whether it had one. */
export async function givePlaceBack({ docker, owner }: Host): Promise<boolean> {
  const volume = docker.getVolume(placeOf(owner));
  if (!(await unlessMissing(volume.inspect()))?.Labels?.[PLACE.id]) return false;
  await unlessMissing(volume.remove());
  return true;
}
