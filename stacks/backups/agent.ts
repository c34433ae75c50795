/** What the agent's container needs in order to take backups. */
import { STATE } from "../../agent/backups/state.ts";
import { CONFIG_VARIABLE, type Config, PATHS, type WalConfig } from "../../agent/config.ts";
import { postgresProcessMemoryMb } from "../../postgres/config.ts";
import type { Workload } from "../components/component.ts";
import { repositoryVariables } from "../components/variables.ts";
import type { DataRisk } from "../description/data-loss.ts";
import type { Environment } from "../description/environment.ts";
import type { Mount } from "../names.ts";
import { longestGap, utcTimetable } from "../schedules/timetable.ts";
import { literal } from "../terraform/templates.ts";
import { contentsOf, type Owners, partsKept, readOnlyMounts, volumeOwners } from "./contents.ts";
import { pipesVolume } from "./pause.ts";
import type { Backups } from "./settings.ts";

/** A backup is overdue once it is late by one more gap between ticks, or by this. */
const MOST_LATENESS_MINUTES = 6 * 60;
/** For the agent at rest and its worker. */
const NODE_MB = 192;

export const STATE_MOUNT = { volume: "backup", target: PATHS.state } as const satisfies Mount;

export function* backupRisks(
  { backups: had, name: was }: Environment,
  { backups: has, name }: Environment,
): Generator<DataRisk> {
  if (!had) return;
  if (!has) {
    const text = `scheduled backups are turned OFF, and those on the host are DELETED${had.repository ? "; those in the repository stay there" : ""}`;
    return yield { name: "backups", text };
  }
  const ofRepository = (text: string) => ({ name: "backups.repository", text });
  if (had.repository && !has.repository)
    yield ofRepository("backups are no longer copied off the host, so a lost host would take them too");
  else if (had.repository && had.repository !== has.repository)
    yield ofRepository("backups go to another repository, and a restore no longer finds the earlier ones");
  else if (had.repository && was !== name)
    yield {
      name: "name",
      text: `backups get another name, so a restore finds the earlier ones only with \`--of ${was}\``,
    };
  for (const [period, count] of Object.entries(has.keep)) {
    const before = had.keep[period as keyof Backups["keep"]];
    const text = `\`backups.keep.${period}\` drops from ${before} to ${count}, so the next backup DELETES older ones`;
    if (count < before) yield { name: "backups.keep", text, isSilent: true };
  }
  if (Number(has.pointInTime) < Number(had.pointInTime)) {
    const text = has.pointInTime
      ? "`backups.pointInTime` is shorter, so the older write-ahead log is DELETED"
      : "the write-ahead log is no longer kept, and the host's copy is DELETED, so a lost host costs the commits since the last backup";
    yield { name: "backups.pointInTime", text };
  }
  const [from, to] = [longestGap(had.cron), longestGap(has.cron)];
  const text = `backups are up to ${to} minutes apart, not ${from}, so a lost host costs more data`;
  if (to > from) yield { name: "backups.cron", text };
}

/** On a swarm a server is process 1, which nothing inside its container can stop. */
export function pausedOwners(environment: Environment): Owners {
  return environment.backups && !environment.swarm ? volumeOwners(environment) : [];
}

/** pg_dump holds a whole row, twice over, so it may need what the server needs to send one. */
export function agentMemoryMb({ postgres }: Environment, resticMb: number): number {
  return NODE_MB + resticMb + (typeof postgres === "object" ? postgresProcessMemoryMb(postgres.memoryMb) : 0);
}

/** One processor leaves the others to the app, and each would take buffers of its own. */
export function resticLimits(memoryMb: number): Record<string, string> {
  return { GOMAXPROCS: "1", GOMEMLIMIT: `${Math.floor(memoryMb * 0.6)}MiB` };
}

/** Undefined where the write-ahead log is not kept. */
export function walConfig({ backups, postgres }: Environment): WalConfig | undefined {
  if (!backups?.pointInTime || typeof postgres !== "object") return undefined;
  return { keepMs: backups.pointInTime, image: postgres.image };
}

export function backupWork(environment: Environment, backups: Backups): Pick<Workload, "env" | "mounts"> {
  const { cron, keep, memoryMb, timeout } = backups;
  const [parts, owners, gap] = [partsKept(environment), volumeOwners(environment), longestGap(cron)];
  const config: Config = {
    ...contentsOf(environment, parts, owners),
    name: environment.name,
    timetable: utcTimetable(cron),
    keep,
    timeoutMs: timeout,
    overdueAfterSeconds: 60 * (gap + Math.min(gap, MOST_LATENESS_MINUTES)),
    wal: walConfig(environment),
  };
  const pipes = pausedOwners(environment).map(({ name }) => ({
    volume: pipesVolume(name),
    target: `${PATHS.pipes}/${name}`,
  }));
  return {
    env: {
      ...resticLimits(memoryMb),
      ...repositoryVariables(backups),
      RESTIC_CACHE_DIR: STATE.cache,
      TMPDIR: STATE.scratch,
      [CONFIG_VARIABLE]: literal(JSON.stringify(config)),
    },
    mounts: [STATE_MOUNT, ...pipes, ...readOnlyMounts(parts, owners)],
  };
}
