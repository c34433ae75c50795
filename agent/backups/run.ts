/** One scheduled backup, from top to bottom: into the host's own repository, then a copy off the host, then the tidy-up. */
import { readFileSync, rmSync } from "node:fs";
import { now } from "../clock.ts";
import type { Config } from "../config.ts";
import { admitData, admitToRepository, Refusal } from "./admission.ts";
import { capture } from "./capture.ts";
import type { Snapshot } from "./catalog.ts";
import { usageOf } from "./files.ts";
import { MANIFEST_FILE, TAGS, volumeRoot } from "./format.ts";
import { givingWay, watching } from "./give-way.ts";
import { FROM_LOCAL, giveUpOldest, hasLocal, LOCAL, openLocal, tidyLocal, trimLocal } from "./local.ts";
import {
  createRemote,
  openRemote,
  type Remote,
  refusedDeletion,
  runWhenUnlocked,
  snapshotsOf,
  tidyRemote,
} from "./remote.ts";
import { type GoodBackup, loadReport } from "./report.ts";
import { type Restic, ResticError, readable } from "./restic.ts";
import { ResticSink } from "./restic-sink.ts";
import { unwantedSnapshots } from "./retention.ts";
import { freeBytes, lowBytes, NoRoom, needRoom } from "./room.ts";
import { emptyScratch, readState, STATE, writeState } from "./state.ts";

export interface Outcome {
  /** A run can have both: a good backup, and a tidy-up that failed. */
  readonly lastGood?: GoodBackup | undefined;
  readonly failure?: string | undefined;
  readonly isRefusal?: boolean;
  readonly warnings: readonly string[];
}

interface Run {
  readonly config: Config;
  readonly startsOver: boolean;
  readonly signal: AbortSignal;
  warn(text: string): void;
}

interface Taken {
  readonly sink: ResticSink;
  readonly started: number;
  readonly isLocal: boolean;
}

export async function backUp(config: Config, startsOver: boolean, signal: AbortSignal): Promise<Outcome> {
  const warnings: string[] = [];
  const warn = (text: string) => {
    console.log(`Warning: ${text}`);
    warnings.push(text);
  };
  const run = { config, startsOver, signal, warn };
  let lastGood: GoodBackup | undefined;
  try {
    emptyScratch();
    const sentBefore = bytesSent();
    // A repository that is away is no reason to go without a backup on the host.
    const remote = process.env.RESTIC_REPOSITORY
      ? await reachRemote(run).catch((error: Error) =>
          error instanceof Refusal ? Promise.reject(error) : error,
        )
      : undefined;
    const taken = await take(run, remote instanceof Error ? undefined : remote);
    const offSite = await copyOffSite(run, taken, remote).catch(async (error) => {
      await tidyOnHost(run).catch(() => {});
      throw new Error(`${error.message} The backup is on the host alone.`);
    });

    const bytes = [...taken.sink.stored.values()].reduce((sum, each) => sum + each.bytes, 0);
    lastGood = {
      started: taken.started,
      ended: now(),
      bytes,
      uploaded: offSite ? bytesSent() - sentBefore : 0,
    };
    console.log(`The backup holds ${bytes} bytes.`);
    await tidyOnHost(run);
    if (offSite) await tidyOffSite(run, offSite, taken);
    return { lastGood, warnings };
  } catch (error) {
    const isRefusal = error instanceof Refusal;
    if (isRefusal) writeState(STATE.refused, "");
    return {
      lastGood,
      warnings,
      isRefusal,
      failure: `${lastGood ? "It was made, but its tidy-up failed. " : ""}${(error as Error).message}`,
    };
  } finally {
    emptyScratch();
  }
}

async function reachRemote({ config, startsOver, signal }: Run): Promise<Remote> {
  const remote = await openRemote(signal);
  const own = snapshotsOf(remote.listing?.snapshots ?? [], config.name);
  if (!startsOver && !remote.listing?.unreadable) admitToRepository(config, remote.restic.address, own);
  return remote.listing ? remote : createRemote(signal);
}

/** Into the host's repository. If that cannot take it, then straight into the remote one. */
async function take(run: Run, remote?: Remote): Promise<Taken> {
  try {
    return { ...(await takeOnHost(run, remote !== undefined)), isLocal: true };
  } catch (error) {
    if (!remote || !(error instanceof NoRoom || error instanceof ResticError)) throw error;
    if (error instanceof NoRoom) rmSync(STATE.repository, { recursive: true, force: true });
    run.warn(`This backup is in the repository alone, and not on the host. ${error.message}`);
    return {
      ...(await givingWay(run.signal, (signal) => captureInto(run, remote.restic, signal))),
      isLocal: false,
    };
  }
}

async function takeOnHost(run: Run, hasRemote: boolean): Promise<Omit<Taken, "isLocal">> {
  if (hasRemote && !hasLocal() && expectedBytes(run.config) > freeBytes() - lowBytes())
    throw new NoRoom("The host's disk would be left too full.");
  needRoom(0, "a backup");
  await openLocal(hasRemote, run.signal);
  for (;;) {
    try {
      return await givingWay(run.signal, (signal) =>
        watching(
          signal,
          () => needRoom(0, "a backup"),
          (watched) => captureInto(run, LOCAL, watched),
        ),
      );
    } catch (error) {
      if (!(error instanceof NoRoom) || !(await giveUpOldest(run.signal))) throw error;
    }
  }
}

function expectedBytes({ owners }: Config): number {
  const volumes = owners
    .flatMap(({ volumes }) => volumes)
    .map((setting) => usageOf(volumeRoot(setting)).bytes);
  return Math.max(
    loadReport().lastGood?.bytes ?? 0,
    volumes.reduce((sum, each) => sum + each, 0),
  );
}

async function captureInto({ config, startsOver }: Run, restic: Restic, signal: AbortSignal) {
  const cluster = await admitData(config, startsOver, signal);
  const started = now();
  const name = {
    name: config.name,
    series: readState(STATE.series),
    run: `${started}-${readState(STATE.id)}`,
  };
  const sink = new ResticSink(restic, name, signal);
  await capture(config, sink, signal);
  if (readState(STATE.cluster) !== cluster) writeState(STATE.cluster, cluster);
  return { sink, started };
}

interface OffSite extends Remote {
  readonly canRemoveLocks: boolean;
}

/** The manifest is copied last. */
async function copyOffSite(
  { signal }: Run,
  { sink, isLocal }: Taken,
  remote?: Remote | Error,
): Promise<OffSite | undefined> {
  if (remote instanceof Error) throw remote;
  if (!remote) return undefined;
  const warnings = [...sink.warnings];
  const ids = [...sink.stored.values()].map(({ id }) => id);
  if (isLocal)
    await runWhenUnlocked(remote.restic, ["copy", ...FROM_LOCAL, ...ids], "35m", { signal, warnings });
  writeState(STATE.copiedTo, remote.restic.address);
  return { ...remote, canRemoveLocks: !refusedDeletion(warnings) };
}

async function tidyOnHost({ config, signal }: Run): Promise<void> {
  if (!hasLocal()) return;
  await tidyLocal(config.keep, signal);
  await trimLocal(signal);
}

/** It goes by the listing from before the run, since each start of restic costs half a second of CPU there. */
async function tidyOffSite(
  { config, signal, warn }: Run,
  remote: OffSite,
  { started }: Taken,
): Promise<void> {
  const series = readState(STATE.series);
  const own = snapshotsOf(readable(remote.restic, remote.listing ?? { snapshots: [] }), config.name);
  const tags = [`${TAGS.owner}${config.name}`, `${TAGS.run}${started}-`];
  const newest: Snapshot = { id: "", time: new Date().toISOString(), paths: [`/${MANIFEST_FILE}`], tags };
  const inSeries = [...own.filter(({ hostname }) => hostname === series), newest];
  const unwanted = unwantedSnapshots(inSeries, config.keep, readState(STATE.id)).filter(Boolean);
  if (!remote.canRemoveLocks || !(await tidyRemote(remote.restic, unwanted, signal)))
    warn(
      `The host's key cannot delete backups. Remove old ones now and then with "firsthop prune ${config.environment}" and a key that can.`,
    );
}

/** By this container, on all its networks. */
function bytesSent(): number {
  const interfaces = readFileSync("/proc/net/dev", "utf8").split("\n").slice(2);
  const rows = interfaces
    .map((line) => line.trim().split(/[:\s]+/))
    .filter(([name]) => name && name !== "lo");
  return rows.reduce((sum, row) => sum + Number(row[9]), 0);
}
