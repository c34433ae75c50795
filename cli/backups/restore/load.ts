/** Loads a backup beside the live data, which keeps serving. */
import { FILES, type Part, volumeFile } from "../../../agent/backups/format.ts";
import { componentsOf, fileVolumesOf, hasData, isTask } from "../../../stacks/components/index.ts";
import { dockerName } from "../../../stacks/names.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { roleOf } from "../../host/engine/containers.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { KEEPS_OWNERS } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { poll } from "../../system/poll.ts";
import { checkDeployed } from "../helpers.ts";
import { filesOf } from "../manifest.ts";
import { loadCertificates } from "./certificates.ts";
import { inHelper, type Job, type Loaded, type Loading } from "./job.ts";
import { loadPostgres } from "./postgres/cluster.ts";
import { mounted, mountsFor, type Slot } from "./records.ts";
import { checkRoom, measure, NOTHING, neededToSwap, total } from "./room.ts";
import { LOADING_FOLDER } from "./store.ts";
import { isCopied } from "./swap.ts";
import { loadValkey } from "./valkey.ts";
import { loadingVolume, loadVolume, unpackedUsage } from "./volume.ts";

const LOADERS: Record<Part, (job: Loading) => Promise<Loaded>> = {
  valkey: loadValkey,
  postgres: loadPostgres,
  certificates: loadCertificates,
};

/** Each file to load, in order. It first refuses what the host has no place or no room for. */
export async function loadsOf(job: Loading): Promise<{ file: string; load(): Promise<Loaded> }[]> {
  const { host, source } = job;
  const { parts, volumes } = job.scope;
  await checkDeployed(host, volumes);
  const unpacked = [];
  for (const volume of volumes) unpacked.push(await unpackedUsage(source, volume));
  const live = await measure(
    job,
    volumes.map(({ key }) => ({ volume: dockerName(host.owner, key), path: "" })),
  );
  // A store's file lies on the host until it is loaded, and then takes at least as much again.
  const stores = filesOf(source.manifest, parts, []).map(([, { bytes }]) => ({
    bytes: 2 * bytes,
    inodes: 0,
  }));
  const swapped = unpacked.map((incoming, index) => neededToSwap(live[index] ?? NOTHING, incoming));
  await checkRoom(job, total([...stores, ...unpacked, ...swapped]));
  return [
    ...parts.map((part) => ({ file: FILES[part], load: () => LOADERS[part](job) })),
    ...volumes.map((volume) => ({ file: volumeFile(volume.setting), load: () => loadVolume(job, volume) })),
  ];
}

/** The last check before the app stops, now that all is loaded and can be measured. */
export async function checkRoomToSwap(job: Job, slots: readonly Slot[]): Promise<void> {
  const { environment } = job.host;
  const copied = slots.filter(isCopied);
  // A drill's own live volumes are empty, so it too measures the environment's.
  const liveOf = ({ name, live }: Slot) => {
    const described = fileVolumesOf(environment).find(({ setting }) => setting === name);
    return described ? { volume: dockerName(environment, described.key), path: "" } : live;
  };
  const usages = await measure(
    job,
    copied.flatMap((slot) => [liveOf(slot), slot.incoming]),
  );
  const needs = copied.map((_, index) =>
    neededToSwap(usages[2 * index] ?? NOTHING, usages[2 * index + 1] ?? NOTHING),
  );
  await checkRoom(job, total(needs));
}

/** Removes what this restore or a killed one has loaded and not put in place. */
export async function discardLoaded(job: Job): Promise<void> {
  const { host } = job;
  const { environment } = host;
  for (const volume of fileVolumesOf(environment))
    await removeVolume(host, loadingVolume(environment, volume));
  const folders = [];
  for (const { kind } of componentsOf(environment).filter((each) => hasData(each.kind.role))) {
    const volume = dockerName(environment, kind.role);
    if (await unlessMissing(host.runtime.docker.getVolume(volume).inspect()))
      folders.push({ volume, path: LOADING_FOLDER });
  }
  const command = ["rm", "-rf", ...folders.map(mounted)];
  await inHelper(job, { mounts: mountsFor(folders), capabilities: KEEPS_OWNERS }, (helper) =>
    execOrFail(helper, command, { timeoutMs: Infinity }),
  );
}

/** A killed restore's helpers may still hold it. */
async function removeVolume({ runtime: { docker } }: Host, name: string): Promise<void> {
  const holders = () => docker.listContainers({ all: true, filters: { volume: [name] } });
  for (const { Id, Labels } of await holders()) {
    if (isTask(roleOf({ Labels })))
      await docker.getContainer(Id).remove({ force: true, v: true }).catch(unlessStatus(404, 409));
  }
  await poll(10_000, async () => (await holders()).length === 0);
  await unlessMissing(docker.getVolume(name).remove());
}
