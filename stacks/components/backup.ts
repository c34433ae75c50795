import { hash } from "node:crypto";
import { EDGE } from "../../traefik/layout.ts";
import { VOLUMES } from "../backups/capture.ts";
import { PIPES, pipesVolume } from "../backups/pipes.ts";
import { INSTALL, PROGRAM, PROGRAM_FILE } from "../backups/program.ts";
import type { Backups } from "../backups/settings.ts";
import { STATE, STATE_MOUNT } from "../backups/state.ts";
import { KEEPS_OWNERS } from "../backups/volume-scripts.ts";
import type { Environment } from "../description/environment.ts";
import type { Mount } from "../names.ts";
import { IS_BEATING, SCHEDULER, SCRATCH_PREFIX } from "../schedules/scheduler.ts";
import { longestGap, utcTimetable } from "../schedules/timetable.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { accessoryKind, pausedForBackups } from "./accessory.ts";
import { appKind, TOOLS_MOUNT } from "./app.ts";
import type { Kind, Workload } from "./component.ts";
import { readersOf } from "./dump.ts";
import { edgeKind } from "./edge.ts";
import { repositoryVariables } from "./variables.ts";

/** For restic to take its lock away, once it is told to stop. */
const GRACE_SECONDS = 10;
/** A backup is overdue once it is late by one more gap between ticks, or by this. */
const MOST_LATENESS_MINUTES = 6 * 60;

/** restic, run by the scheduler. It alone has the repository's secrets. */
export const backupKind: Kind = {
  role: "backup",
  lifecycle: "server",
  title: "the backups' container",
  replacement: "stopped, then started anew; a backup that is being taken is cut short",
  place: "data",
  volumes: (environment) =>
    environment.backups
      ? [STATE_MOUNT.volume, ...neighboursOf(environment).map(pipesVolume)].map((key) => ({
          key,
          isDisposable: true,
        }))
      : [],
  *dataRisks({ backups: had, name: was }, { backups: has, name }) {
    if (!had) return;
    if (!has) return yield "scheduled backups are turned OFF; those in the repository stay there";
    if (had.repository !== has.repository)
      yield "backups go to another repository, and a restore no longer finds the earlier ones";
    else if (was !== name)
      yield `backups get another name, so a restore finds the earlier ones only with \`--of ${was}\``;
    for (const [period, count] of Object.entries(has.keep)) {
      const before = had.keep[period as keyof Backups["keep"]];
      if (count < before)
        yield `\`backups.keep.${period}\` drops from ${before} to ${count}, so the next backup DELETES older ones`;
    }
    const [from, to] = [longestGap(had.cron), longestGap(has.cron)];
    if (to > from) yield `backups are up to ${to} minutes apart, not ${from}, so a lost host costs more data`;
  },
  describe(environment) {
    const { backups } = environment;
    return backups
      ? [{ setting: "backups", image: backups.image, workload: workloadOf(environment, backups) }]
      : [];
  },
};

function neighboursOf(environment: Environment): string[] {
  return [...readersOf(environment).map(({ store }) => store), ...pausedForBackups(environment)];
}

function workloadOf(environment: Environment, backups: Backups): Workload {
  const { cron, keep, memoryMb, timeout } = backups;
  const { steps, mounts } = sourcesOf(environment);
  const gap = longestGap(cron);
  const seconds = [Math.ceil(timeout / 1000), 0, GRACE_SECONDS].map(String);
  return {
    role: backupKind.role,
    // Files in the volumes may be any user's.
    user: "0:0",
    capabilities: KEEPS_OWNERS,
    entrypoint: [BUSYBOX, "sh", "-c", literal(INSTALL), BUSYBOX, literal(PROGRAM)],
    command: [
      ...[hash("sha256", cron).slice(0, 12), JSON.stringify(utcTimetable(cron))],
      ...[
        BUSYBOX,
        "sh",
        "-c",
        literal(SCHEDULER),
        "scheduler",
        BUSYBOX,
        STATE.runs,
        SCRATCH_PREFIX,
        ...seconds,
        "own",
      ],
      ...["sh", PROGRAM_FILE, "back_up"],
    ],
    env: {
      ...resticLimits(memoryMb),
      ...repositoryVariables(backups),
      RESTIC_CACHE_DIR: STATE.cache,
      TMPDIR: STATE.scratch,
      FIRSTHOP_ID: environment.id,
      FIRSTHOP_NAME: environment.name,
      FIRSTHOP_STEPS: steps.join("; "),
      FIRSTHOP_KEEP: Object.entries(keep)
        .map(([period, count]) => `--keep-${period}=${count}`)
        .join(" "),
      FIRSTHOP_PATIENCE: String(60 * (gap + Math.min(gap, MOST_LATENESS_MINUTES))),
    },
    networks: ["outbound", "metrics"],
    mounts: [
      TOOLS_MOUNT,
      STATE_MOUNT,
      ...neighboursOf(environment).map((name) => ({ volume: pipesVolume(name), target: `${PIPES}/${name}` })),
      ...mounts,
    ],
    readOnly: true,
    memoryMb,
    healthCommand: [BUSYBOX, "sh", "-c", IS_BEATING, SCRATCH_PREFIX],
    startTimeoutMs: 60_000,
    stopSignal: "SIGTERM",
    stopTimeoutMs: 2 * GRACE_SECONDS * 1000,
    init: false,
  };
}

/** One processor leaves the others to the app, and each would take buffers of its own. */
function resticLimits(memoryMb: number): Record<string, string> {
  return { GOMAXPROCS: "1", GOMEMLIMIT: `${Math.floor(memoryMb * 0.6)}MiB` };
}

/** The program's steps, in the order that `firsthop backup` takes them, and what they read. */
function sourcesOf(environment: Environment): { steps: string[]; mounts: Mount[] } {
  const hasCertificates = !edgeKind.backup?.absence(environment);
  const holders = [appKind, accessoryKind]
    .flatMap((kind) => kind.describe(environment))
    .map(({ files = [], workload }) => ({
      name: workload.alias,
      files: files.filter(({ backup }) => backup),
    }))
    .filter(({ files }) => files.length > 0);
  return {
    steps: [
      ...readersOf(environment).map(({ store }) => store),
      ...(hasCertificates ? ["certificates"] : []),
      ...holders.map(({ name, files }) =>
        [
          files[0]?.backup === "pause" ? `still ${name}` : "live",
          ...files.map(({ setting }) => setting),
        ].join(" "),
      ),
    ],
    mounts: [
      ...(hasCertificates ? [{ volume: "certificates" as const, target: EDGE.certificatesDirectory }] : []),
      ...holders.flatMap(({ files }) =>
        files.map(({ key, setting }) => ({ volume: key, target: `${VOLUMES}/${setting}` })),
      ),
    ].map((mount) => ({ ...mount, readOnly: true })),
  };
}
