/** The repository off the host, which restic's own variables name. Other environments may share it. */
import { rmSync } from "node:fs";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { type Snapshot, tagOf } from "./catalog.ts";
import { TAGS } from "./format.ts";
import { FROM_LOCAL, hasLocal, isOlderThanADay } from "./local.ts";
import { EXIT, hasCode, type Listing, Restic, ResticError, type RunOptions } from "./restic.ts";
import { STATE, writeState } from "./state.ts";

/** Longer than `restic init` takes from its look at the bucket to its last write. */
const INIT_RACE_MS = 8000;
const PROBE_TAG = "firsthop-probe";

export interface Remote {
  readonly restic: Restic;
  /** Undefined if the bucket has no repository yet. */
  readonly listing: Listing | undefined;
}

function remoteRestic(keyHint?: string): Restic {
  const flags = ["--stuck-request-timeout=30s", ...(keyHint ? [`--key-hint=${keyHint}`] : [])];
  return new Restic(String(process.env.RESTIC_REPOSITORY), flags);
}

/**
 * `restic init` takes no lock. Two at once leave two keys, of which only one fits, and restic stops at the other if it
 * comes first. A hint may be the start of a key's name, so the fitting key is found by trying those.
 */
export async function openRemote(signal?: AbortSignal): Promise<Remote> {
  const open = async (hint?: string) => ({
    restic: remoteRestic(hint),
    listing: await remoteRestic(hint).list(signal),
  });
  const unfitKey = (error: unknown) =>
    error instanceof ResticError ? /config or key (\w+) is damaged/.exec(error.said)?.[1] : undefined;
  try {
    return await open();
  } catch (error) {
    const unfit = unfitKey(error);
    if (!unfit) throw error;
    for (const hint of [0, 1, 2].flatMap((shared) =>
      [..."fedcba9876543210"].map((digit) => unfit.slice(0, shared) + digit),
    )) {
      const found = await open(hint).catch((next) => (unfitKey(next) ? undefined : Promise.reject(next)));
      if (!found) continue;
      // The other environment may be removing it too, or the host's key may not delete.
      await found.restic.run(["key", "remove", unfit], { signal }).catch(() => {});
      return found;
    }
    throw error;
  }
}

/** It then waits, so that it stores nothing under a key that another environment's `init` is about to replace. */
export async function createRemote(signal: AbortSignal): Promise<Remote> {
  const restic = remoteRestic();
  console.log(`There is no repository at ${restic.address}, so one is made.`);
  await restic
    .run(["init", ...(hasLocal() ? [...FROM_LOCAL, "--copy-chunker-params"] : [])], { signal })
    .catch((error) => {
      if (!/already (contains|exists|initialized)/.test(error.said ?? "")) throw error;
    });
  await sleep(INIT_RACE_MS, undefined, { signal });
  return openRemote(signal);
}

/** Waits for another's lock. `unlock` removes only those that nobody has refreshed for 30 minutes, or that died in this container. */
export async function runWhenUnlocked(
  restic: Restic,
  args: readonly string[],
  wait: string,
  options: RunOptions,
): Promise<string> {
  try {
    return await restic.run(args, options);
  } catch (error) {
    if (!hasCode(error, EXIT.locked)) throw error;
    await restic.run(["unlock"], { signal: options.signal });
    return restic.run([...args, `--retry-lock=${wait}`], options);
  }
}

/** restic exits with 0 where the bucket refuses to delete. */
export const refusedDeletion = (warnings: readonly string[]) =>
  warnings.some((line) => /^Remove\(.*failed|unable to remove|error while unlocking/i.test(line));

/**
 * False if the key may not delete. Call it only if the last lock could be removed: this one is exclusive, and if it
 * stayed it would stop every backup.
 */
export async function forget(
  restic: Restic,
  ids: readonly string[],
  wait: string,
  signal?: AbortSignal,
): Promise<boolean> {
  const warnings: string[] = [];
  await runWhenUnlocked(restic, ["forget", ...ids], wait, { signal, warnings }).catch((error) => {
    if (!refusedDeletion(warnings)) throw error;
  });
  return !refusedDeletion(warnings);
}

/** Removes the snapshots, and once a day their data. False if the key may not delete. */
export async function tidyRemote(
  restic: Restic,
  unwanted: readonly string[],
  signal: AbortSignal,
): Promise<boolean> {
  if (!isOlderThanADay(STATE.appendOnly)) return false;
  if (unwanted.length === 0) return true;
  try {
    if (!(await forget(restic, unwanted, "1m", signal))) {
      writeState(STATE.appendOnly, "");
      return false;
    }
    rmSync(STATE.appendOnly, { force: true });
    if (isOlderThanADay(STATE.prunedRemote)) {
      await runWhenUnlocked(restic, ["prune"], "1m", { signal });
      writeState(STATE.prunedRemote, "");
    }
  } catch (error) {
    if (!hasCode(error, EXIT.locked)) throw error;
    console.log("Another restic is using the repository, so old backups are removed next time.");
  }
  return true;
}

/** Whether this key can delete a snapshot, tried on an empty one of its own. Null if that cannot be told just now. */
export async function probeDeletion(): Promise<boolean | null> {
  const { restic, listing } = await openRemote();
  if (!listing) return null;
  const warnings: string[] = [];
  const store = ["backup", "--json", "--quiet", "--stdin", `--tag=${PROBE_TAG}`, `--host=${PROBE_TAG}`];
  try {
    const { snapshot_id } = JSON.parse(await restic.run(store, { input: Readable.from(["\n"]), warnings }));
    const earlier = listing.snapshots.filter(({ tags }) => tags?.includes(PROBE_TAG)).map(({ id }) => id);
    return !refusedDeletion(warnings) && (await forget(restic, [snapshot_id, ...earlier], "10s"));
  } catch (error) {
    if (hasCode(error, EXIT.locked)) return null;
    throw error;
  }
}

export const snapshotsOf = (snapshots: readonly Snapshot[], name: string) =>
  snapshots.filter((each) => tagOf(each, TAGS.owner) === name);
