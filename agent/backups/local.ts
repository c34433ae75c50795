/** The repository on the host. It lies beside the data that it copies, so a password would protect nothing. */
import { hash } from "node:crypto";
import { existsSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import type { Keep } from "../config.ts";
import { backupsIn, type Snapshot } from "./catalog.ts";
import { usageOf } from "./files.ts";
import { passwordlessKeyFile } from "./local-key.ts";
import { Restic, readable } from "./restic.ts";
import { unwantedSnapshots } from "./retention.ts";
import { freeBytes, isDiskLow } from "./room.ts";
import { isHeld, readState, STATE, writeState } from "./state.ts";

/** Pruning rewrites data, so it waits for a day's worth. */
const PRUNE_AFTER_MS = 23 * 3_600_000;

function resticAt(folder: string, env: NodeJS.ProcessEnv = {}): Restic {
  const flags = ["--repo", folder, "--insecure-no-password", "--no-cache"];
  return new Restic("on the host", flags, {
    RESTIC_PASSWORD: undefined,
    RESTIC_REPOSITORY: undefined,
    ...env,
  });
}

export const LOCAL = resticAt(STATE.repository);

/** For a command on the remote repository that reads this one. */
export const FROM_LOCAL = ["--from-repo", STATE.repository, "--from-insecure-no-password"];

export const hasLocal = () => existsSync(STATE.repository);

export const isOlderThanADay = (stamp: string) =>
  Date.now() - (statSync(stamp, { throwIfNoEntry: false })?.mtimeMs ?? 0) > PRUNE_AFTER_MS;

/** Makes it if it is not there. With `likeRemote` it splits files as the remote one does, so that the two share their data. */
export async function openLocal(likeRemote: boolean, signal: AbortSignal): Promise<void> {
  // Only one run goes at a time, so any lock is a killed run's.
  if (hasLocal()) return rmSync(`${STATE.repository}/locks`, { recursive: true, force: true });
  const draft = `${STATE.repository}.draft`;
  rmSync(draft, { recursive: true, force: true });
  const { RESTIC_REPOSITORY, RESTIC_PASSWORD } = process.env;
  const from = likeRemote
    ? { RESTIC_FROM_REPOSITORY: RESTIC_REPOSITORY, RESTIC_FROM_PASSWORD: RESTIC_PASSWORD }
    : {};
  await resticAt(draft, from).run(["init", ...(likeRemote ? ["--copy-chunker-params"] : [])], { signal });
  const key = passwordlessKeyFile(await resticAt(draft).run(["cat", "masterkey", "--no-lock"], { signal }));
  rmSync(`${draft}/keys`, { recursive: true });
  mkdirSync(`${draft}/keys`);
  writeFileSync(`${draft}/keys/${hash("sha256", key)}`, key, { flush: true });
  renameSync(draft, STATE.repository);
}

export async function localSnapshots(signal: AbortSignal): Promise<Snapshot[]> {
  return readable(LOCAL, (await LOCAL.list(signal)) ?? { snapshots: [] });
}

/** Removes the backups that `keep` does not ask for, and what unfinished runs left. */
export async function tidyLocal(keep: Keep, signal: AbortSignal): Promise<void> {
  const unwanted = unwantedSnapshots(await localSnapshots(signal), keep, readState(STATE.id));
  if (unwanted.length === 0) return;
  await LOCAL.run(["forget", ...unwanted], { signal });
  if (!isOlderThanADay(STATE.prunedLocal) || isDiskLow()) return;
  await LOCAL.run(["prune"], { signal });
  writeState(STATE.prunedLocal, "");
}

/** Gives up the oldest quarter of the backups, but never the newest, and frees their room. False if none could go. */
export async function giveUpOldest(signal: AbortSignal): Promise<boolean> {
  const snapshots = await localSnapshots(signal);
  const count = backupsIn(snapshots).length;
  const last = Math.max(1, Math.floor(0.75 * count));
  const keep = { last, hourly: 0, daily: 0, weekly: 0, monthly: 0 };
  const unwanted = unwantedSnapshots(snapshots, keep, readState(STATE.id));
  if (last < count)
    console.log(
      `The disk is low, so the oldest ${count - last} of the ${count} backups on the host are removed.`,
    );
  if (unwanted.length > 0) await LOCAL.run(["forget", ...unwanted], { signal });
  // Whole files go first, since repacking the rest needs room.
  await LOCAL.run(["prune", "--max-repack-size=0"], { signal });
  await LOCAL.run(["prune", `--max-repack-size=${Math.floor(freeBytes() / 2)}`], { signal });
  return last < count;
}

/** While the disk is low. Backups that are small beside what is free stay, since their room would not help. */
export async function trimLocal(signal: AbortSignal): Promise<void> {
  if (!hasLocal()) return;
  await openLocal(false, signal);
  const isWorthIt = () => isDiskLow() && usageOf(STATE.repository).bytes > freeBytes() / 4;
  // A restore may be reading one of them.
  while (isWorthIt() && !isHeld(STATE.hold) && backupsIn(await localSnapshots(signal)).length > 1)
    await giveUpOldest(signal);
}
