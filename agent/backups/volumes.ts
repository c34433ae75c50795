/** Saves the volumes of the app or of one accessory. A copy that cannot be made sound fails the backup. */
import { rmSync } from "node:fs";
import type { VolumeOwner } from "../config.ts";
import { flushRecent, versionOfAll, walk } from "./files.ts";
import { type VolumeEntry, volumeRoot } from "./format.ts";
import { whenStill } from "./pause.ts";
import type { Sink } from "./sink.ts";
import { allFilesOf, copyDatabase, isSqlite, lastWriteMs, versionOfDatabase } from "./sqlite.ts";

/** A database that was written to so lately is likely to be again, during the copy. */
const BUSY_MS = 10 * 60_000;
const TRIES = 3;

export async function saveVolumes(
  owner: VolumeOwner,
  sink: Sink,
  signal: AbortSignal,
): Promise<[string, VolumeEntry][]> {
  if (owner.isAtOneMoment) await takeAtOneMoment(owner, sink, signal);
  const saved: [string, VolumeEntry][] = [];
  for (const setting of owner.volumes)
    saved.push([
      setting,
      await (owner.isAtOneMoment ? sink.saveTaken(setting) : saveLive(owner, setting, sink, signal)),
    ]);
  return saved;
}

/** The first pass reads all while the server runs. So a pause lasts only for what has changed since. */
async function takeAtOneMoment(owner: VolumeOwner, sink: Sink, signal: AbortSignal): Promise<void> {
  const roots = owner.volumes.map(volumeRoot);
  const take = async () => {
    for (const root of roots) flushRecent(root);
    const before = versionOfAll(roots);
    await sink.takeVolumes(owner.volumes);
    return versionOfAll(roots) === before;
  };
  if (await whenStill(owner, take, signal)) return;
  throw new Error(
    `${owner.setting} kept writing, and could not be paused for long enough, so no backup was made. If it keeps plain files or SQLite, or writes snapshots of its own, set ${owner.setting}.backup to "live".`,
  );
}

/** Each file as it is when it is read. A SQLite database is either left alone throughout, or replaced by a sound copy. */
async function saveLive(
  owner: VolumeOwner,
  setting: string,
  sink: Sink,
  signal: AbortSignal,
): Promise<VolumeEntry> {
  const root = volumeRoot(setting);
  const versions = () => {
    const found = new Map<string, string>();
    for (const entry of walk(root))
      if (isSqlite(root, entry)) found.set(entry.path, versionOfDatabase(root, entry.path));
    return found;
  };
  for (let attempt = 1; attempt <= TRIES; attempt++) {
    const before = versions();
    const busy = [...before.keys()].filter(
      (path) => attempt > 1 || Date.now() - lastWriteMs(root, path) < BUSY_MS,
    );
    const copies = [];
    for (const path of busy) copies.push(...(await copyDatabase(owner, root, path, signal)));
    const entry = await sink.saveLive(setting, busy.flatMap(allFilesOf), copies);
    for (const { content } of copies) rmSync(content, { force: true });
    if ([...versions()].every(([path, version]) => busy.includes(path) || before.get(path) === version))
      return entry;
    console.log(`A SQLite database in ${setting} was written to under the copy, which starts again.`);
  }
  throw new Error(
    `New SQLite databases kept appearing in ${setting} during its copy, so no backup was made.`,
  );
}
