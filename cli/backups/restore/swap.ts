/** Puts loaded data in the place of the live data, and back. A store's folder is renamed, and a volume's files are copied. */

import { fileVolumesOf, isRouted } from "../../../stacks/components/index.ts";
import { readScript } from "../../../stacks/scripts.ts";
import { prepareVolumes } from "../../deploy/volume-owners.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { KEEPS_OWNERS } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { unitCalled } from "../../host/locate.ts";
import { inHelper, type Job } from "./job.ts";
import { type Folder, mounted, mountsFor, type Server, type Slot } from "./records.ts";

export const isCopied = ({ live, replaced }: Slot) => live.volume !== replaced.volume;

type Command = [name: string, ...Folder[]];

/** Runs commands of swap.sh in order, and returns their output. */
export function runOnFolders(job: Job, commands: readonly Command[], { readOnly = false } = {}) {
  if (commands.length === 0) return Promise.resolve("");
  const mounts = mountsFor(commands.flatMap(([, ...folders]) => folders)).map((each) => ({
    ...each,
    readOnly,
  }));
  return inHelper(job, { mounts, capabilities: KEEPS_OWNERS, isExpendable: false }, async (helper) => {
    const script = ["sh", "-c", readScript("cli/backups/restore/swap.sh"), "swap"];
    let output = "";
    for (const [name, ...folders] of commands)
      output += await execOrFail(helper, [...script, name, ...folders.map(mounted)], { timeoutMs: Infinity });
    return output;
  });
}

/** Changes nothing that is live. */
export async function setAside(job: Job, slots: readonly Slot[]): Promise<void> {
  await runOnFolders(
    job,
    slots.filter(isCopied).map(({ live, replaced }) => ["copy", live, replaced]),
  );
}

/** With the app and the slots' servers stopped: swaps the data, starts those servers, and runs the migration. */
export async function putInPlace(job: Job, slots: readonly Slot[], { migrates = true } = {}): Promise<void> {
  for (const slot of slots) {
    console.error(`Swapping ${slot.name}`);
    await swap(job, slot);
    await giveToItsUser(job, slot.name, slot.live.volume);
  }
  await job.target.start(serversOf(slots));
  // The app's files may hold a database too.
  const hasSchema = slots.some(({ name, server }) => name === "postgres" || !server);
  const app = migrates && hasSchema && (await servingUnit(job.host));
  if (app) await job.target.migrate(await job.host.runtime.blueprint(app));
}

export async function swap(job: Job, slot: Slot): Promise<void> {
  const { live, incoming, replaced, destination } = slot;
  await runOnFolders(job, [
    isCopied(slot) ? ["copy", incoming, live] : ["rename", live, incoming, replaced, destination ?? live],
    ...(destination ? [shareOwner(destination)] : []),
  ]);
}

/** The images of two major versions may differ in their user's ID, and the server keeps files beside its data. */
const shareOwner = (folder: Folder): Command => ["share_owner", folder];

/** Undoes `putInPlace`, however far that got. The replaced copies of volumes stay until their record goes. */
export async function putBack(job: Job, slots: readonly Slot[]): Promise<void> {
  await runOnFolders(
    job,
    slots.flatMap((slot): Command[] => {
      const { live, incoming, replaced, destination } = slot;
      if (isCopied(slot)) return [["copy", replaced, live]];
      return [
        ["rename_back", live, incoming, replaced, destination ?? live],
        ...(destination ? [shareOwner(live)] : []),
      ];
    }),
  );
}

export function serversOf(slots: readonly Slot[]): Server[] {
  return [...new Map(slots.flatMap(({ server }) => (server ? [[server.unit, server]] : []))).values()];
}

export async function servingUnit({ runtime }: Host): Promise<string | undefined> {
  return (await runtime.units()).find(({ role }) => isRouted(role))?.name;
}

/** As a deploy does, for the user that runs now, who may not be the backup's. */
export async function giveToItsUser({ host, lock }: Job, setting: string, volume: string): Promise<void> {
  const described = fileVolumesOf(host.environment).find((each) => each.setting === setting);
  const holder = described && (await unitCalled(host, described.holder.name));
  if (!holder) return;
  const { image, user, capabilities } = await host.runtime.blueprint(holder.name);
  const setsOwners = /CHOWN|DAC_OVERRIDE/.test(String(capabilities));
  const volumeUser = { image, user, setsOwners, volumes: [{ volume, target: described.path }] };
  await prepareVolumes(host.runtime.docker, { ...host, lockId: lock.id }, volumeUser, () => []);
}
