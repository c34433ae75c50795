import { volumeFile } from "../../../stacks/backups/format.ts";
import { fileVolumesOf, KINDS } from "../../../stacks/components/index.ts";
import { taskKind } from "../../../stacks/components/task.ts";
import { dockerName } from "../../../stacks/names.ts";
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import type { Save } from "../folder.ts";
import type { Digest } from "../manifest.ts";
import { holderOfVolume, volumesWithRole } from "./helpers.ts";
import { copyLive } from "./live.ts";
import { copyPaused } from "./paused.ts";
import { byHolder, type Volume } from "./scope.ts";

/** A tar of each volume, by its place in the description. */
export async function copyVolumes(
  host: Host,
  lock: Lock,
  volumes: readonly Volume[],
  saveAs: (file: string) => Save,
): Promise<Record<string, Digest>> {
  const save = ({ setting }: Volume) => saveAs(volumeFile(setting));
  const copies: Record<string, Digest> = {};
  for (const group of byHolder(volumes)) {
    const holder = group[0].backup === "pause" ? await holderOfVolume(host, group[0]) : undefined;
    // What does not run needs no pause.
    const server = holder?.State === "running" ? host.runtime.docker.getContainer(holder.Id) : undefined;
    const paused = server && (await copyPaused(host, server, group, save));
    for (const [index, volume] of group.entries())
      copies[volume.setting] = paused?.[index] ?? (await copyLive(host, lock, volume, save(volume)));
  }
  return copies;
}

/** A sentence for each volume of files on the host that the description does not name. */
export async function unnamedVolumes(host: Host): Promise<string[]> {
  const { environment } = host;
  const named = fileVolumesOf(environment).map(({ key }) => dockerName(environment, key));
  const lists = KINDS.map(async (kind) =>
    (await volumesWithRole(host, kind.role))
      .filter((name) => name.includes("_") && !named.includes(name))
      .map((name) =>
        kind === taskKind
          ? `${name} is left from a restore that was killed as it loaded. The next restore removes it.`
          : `${name} is on the host and not in the description, so this backup does not hold it.`,
      ),
  );
  return (await Promise.all(lists)).flat();
}
