/**
 * Replaces the live data, for a restore or an undo. Each stage is recorded on the host before its work begins, so
 * whatever cuts it short, `recover` can bring the environment to a whole state.
 */

import { STATE } from "../../../agent/backups/state.ts";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName } from "../../../stacks/names.ts";
import { SETTLED_VOLUME } from "../../../stacks/steps.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { awaitedRestore, stopAwaiting } from "../awaiting.ts";
import type { OnState } from "../hold.ts";
import type { Job } from "./job.ts";
import { logMasker, releaseUnits, startApp, startServers, stopAppAndServers } from "./live.ts";
import {
  createRecord,
  type Found,
  type RestoreRecord,
  removeRecord,
  type Stage,
  setStage,
  wayOnOrBack,
} from "./records.ts";
import { putBack, putInPlace, serversOf, servingUnit, setAside } from "./swap.ts";
import { dropCachedSessions } from "./valkey.ts";

export interface LiveJob extends Job {
  readonly onBackupState: OnState;
}

export interface Replacement extends Pick<RestoreRecord, "title" | "slots" | "upgrade"> {
  /** The record whose replaced data comes back. */
  readonly undoes?: Found;
  /** The series of scheduled backups that this host continues with the new data. */
  readonly series?: string | undefined;
}

/** Scheduled backups refuse to run while this file is there. */
const MARK_RESTORING = `touch ${STATE.restoring}`;
const SET_SERIES = `echo "$1" >${STATE.series}.draft && mv ${STATE.series}.draft ${STATE.series}`;

/** Returns what is wrong with the app on the new data. If it throws, the message says which data is in place. */
export async function replaceData(job: LiveJob, replacement: Replacement): Promise<string[]> {
  const { host } = job;
  const { slots, undoes, series } = replacement;
  const mask = await logMasker(host);
  const record = await beginRecord(job, replacement);
  const { before } = record;

  let stage: Stage = "stopping";
  try {
    await mark(job);
    console.error("Stopping the app");
    await stopAppAndServers(host, serversOf(slots));
    await setAside(job, slots);
    stage = "replacing";
    await advance(job, record, stage);
    // Data that this very release served has its schema.
    await putInPlace(job, slots, { migrates: !undoes || undoes.before.release !== before.release });
    const names = slots.map(({ name }) => name);
    if (names.includes("postgres") && !names.includes("valkey")) await dropCachedSessions(host);
    if (series) await job.onBackupState(SET_SERIES, series);
    await advance(job, record, "starting");
  } catch (error) {
    const failure = mask(reasonOf(error));
    const problems = await rollBack(job, { ...record, stage }).catch((second) => {
      const way = wayOnOrBack(host.owner, { ...record, stage });
      throw new Failure(
        `${failure}\nThe earlier data is kept, but could not be put back (${mask(reasonOf(second))}).\n${way}`,
      );
    });
    throw new Failure(
      [failure, "The data is back as it was before the restore.", ...problems.map(mask)].join("\n"),
    );
  }
  return (await finish(job, record, undoes)).map(mask);
}

export async function beginRecord(
  job: LiveJob,
  { title, slots, undoes, upgrade }: Replacement,
): Promise<Found> {
  const before = await stateBefore(job);
  const record = {
    id: job.id,
    at: new Date().toISOString(),
    title,
    slots,
    undoes: undoes?.id,
    upgrade,
    before,
  };
  await createRecord(job.host.runtime.docker, job.host, record);
  return { ...record, stage: "stopping" };
}

/** Ends a restore that was cut short: on the new data if that was whole, and otherwise on the earlier data. */
export async function recover(job: LiveJob, record: Found, all: readonly Found[]): Promise<string[]> {
  const mask = await logMasker(job.host);
  if (record.stage !== "starting") return (await rollBack(job, record)).map(mask);
  const faults = await startServers(job.host, serversOf(record.slots));
  const undone = all.find(({ id }) => id === record.undoes);
  return [...faults, ...(await finish(job, record, undone))].map(mask);
}

export async function finish(job: LiveJob, record: RestoreRecord, undone?: Found): Promise<string[]> {
  const { host } = job;
  if (undone) await removeRecord(host.runtime.docker, host.owner, undone);
  const hasDatabase = typeof host.environment.postgres === "object";
  if (!hasDatabase || record.slots.some(({ name }) => name === "postgres")) await acceptData(job);
  const awaited = await awaitedRestore(host.runtime.docker, host.owner);
  if (awaited) console.error(`Warning: ${awaited}`);
  return startApp(host, awaited ? [] : await releaseUnits(host), async () => {
    await unmark(job, record);
    await advance(job, record, "kept");
  });
}

/** Lets the app start on the data that is in place, and the agent back it up. */
export async function acceptData({ host, onBackupState }: LiveJob): Promise<void> {
  await onBackupState(`rm -f ${STATE.cluster} ${STATE.refused}`);
  await stopAwaiting(host.runtime.docker, host.owner);
}

/** Starts only what ran before: the app may have been stopped on purpose. */
export async function rollBack(job: LiveJob, record: Found): Promise<string[]> {
  const { host } = job;
  const { slots, before } = record;
  if (record.stage === "replacing") {
    console.error("Putting the earlier data back");
    await advance(job, record, "replacing");
    await stopAppAndServers(host, serversOf(slots));
    await putBack(job, slots);
    await advance(job, record, "stopping");
    if (before.series) await job.onBackupState(SET_SERIES, before.series);
  }
  const ran = (unit: string) => before.running.includes(unit);
  const faults = await startServers(
    host,
    [...serversOf(slots), ...(record.upgrade?.clients ?? [])].filter(({ unit }) => ran(unit)),
  );
  const appFaults = await startApp(host, (await releaseUnits(host)).filter(ran), async () => {
    await unmark(job, record);
    await removeRecord(host.runtime.docker, host.owner, record);
  });
  return [...faults, ...appFaults];
}

async function stateBefore(job: LiveJob): Promise<RestoreRecord["before"]> {
  const units = await job.host.runtime.units();
  return {
    // A stopped unit has no address.
    running: units.filter(({ addresses }) => addresses.length > 0).map(({ name }) => name),
    release: await servingUnit(job.host),
    series: (await job.onBackupState(`cat ${STATE.series} 2>/dev/null || :`)).trim(),
    isSettled: (await unlessMissing(settledMarker(job).inspect())) !== undefined,
  };
}

/** Keeps backups and deploys away until `unmark`, even if this command is killed. */
export async function mark(job: LiveJob): Promise<void> {
  await job.onBackupState(MARK_RESTORING);
  // Without this marker even `cdktf deploy` has a step to run, which then refuses.
  await unlessMissing(settledMarker(job).remove());
}

async function unmark(job: LiveJob, { before }: RestoreRecord): Promise<void> {
  const { runtime, owner } = job.host;
  await job.onBackupState(`rm -f ${STATE.restoring} ${STATE.refused}`);
  if (before.isSettled)
    await runtime.docker.createVolume({ Name: settledMarker(job).name, Labels: taskLabels(owner) });
}

function settledMarker({ host }: Job) {
  return host.runtime.docker.getVolume(dockerName(host.owner, SETTLED_VOLUME));
}

export function advance({ host }: Job, { id }: RestoreRecord, stage: Stage): Promise<unknown> {
  return setStage(host.runtime.docker, host.owner, id, stage);
}
