/** The agent's container. It alone has the repository's secrets. */
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { STATE } from "../../agent/backups/state.ts";
import { AGENT_COMMAND, CONFIG_VARIABLE, type Config, METRICS_PORT, PATHS } from "../../agent/config.ts";
import { postgresProcessMemoryMb } from "../../postgres/config.ts";
import { TOOLS_MOUNT } from "../components/app.ts";
import type { Kind, Workload } from "../components/component.ts";
import { repositoryVariables } from "../components/variables.ts";
import type { Environment } from "../description/environment.ts";
import { dockerName, type Mount } from "../names.ts";
import { longestGap } from "../schedules/timetable.ts";
import { packageFile } from "../scripts.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import {
  contentsOf,
  HOLDERS,
  type Owners,
  PROGRAMS,
  partsKept,
  readOnlyMounts,
  volumeOwners,
} from "./contents.ts";
import { pipesVolume } from "./pause.ts";
import type { Backups } from "./settings.ts";

/** A backup is overdue once it is late by one more gap between ticks, or by this. */
const MOST_LATENESS_MINUTES = 6 * 60;
/** For the agent at rest and its worker. */
const NODE_MB = 192;

export const STATE_MOUNT = { volume: "backup", target: PATHS.state } as const satisfies Mount;
export const PROGRAMS_MOUNT = { volume: "programs", target: PATHS.programs } as const satisfies Mount;

export const readBundle = () => readFileSync(packageFile("dist/agent.mjs"));

export const agentKind: Kind = {
  role: "agent",
  alsoCalled: "backup",
  lifecycle: "server",
  title: "the agent",
  replacement: "stopped, then started anew; a backup that is being taken starts again",
  place: "data",
  volumes(environment) {
    const used = environment.backups !== undefined;
    const others = [PROGRAMS_MOUNT.volume, ...pausedOwners(environment).map(({ name }) => pipesVolume(name))];
    return [
      { key: STATE_MOUNT.volume, used, guardedAs: "backups" },
      ...(used ? others.map((key) => ({ key, isDisposable: true })) : []),
    ];
  },
  *dataRisks({ backups: had, name: was }, { backups: has, name }) {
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
    const [from, to] = [longestGap(had.cron), longestGap(has.cron)];
    const text = `backups are up to ${to} minutes apart, not ${from}, so a lost host costs more data`;
    if (to > from) yield { name: "backups.cron", text };
  },
  describe(environment) {
    const { agent, backups } = environment;
    if (!backups) return [];
    const programs = [
      { from: "restic", image: backups.image, names: ["restic"] },
      ...partsKept(environment).flatMap((part) => {
        const names = PROGRAMS[part];
        return names ? { from: HOLDERS[part].role, names } : [];
      }),
    ];
    return [{ image: agent.image, programs, workload: workloadOf(environment, backups) }];
  },
};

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

function workloadOf(environment: Environment, backups: Backups): Workload {
  const { cron, keep, memoryMb, repository, timeout } = backups;
  const [parts, owners, gap] = [partsKept(environment), volumeOwners(environment), longestGap(cron)];
  const config: Config = {
    ...contentsOf(environment, parts, owners),
    name: environment.name,
    cron,
    keep,
    timeoutMs: timeout,
    overdueAfterSeconds: 60 * (gap + Math.min(gap, MOST_LATENESS_MINUTES)),
  };
  const pipes = pausedOwners(environment).map(({ name }) => ({
    volume: pipesVolume(name),
    target: `${PATHS.pipes}/${name}`,
  }));
  return {
    role: agentKind.role,
    // Files in the volumes may be any user's.
    user: "0:0",
    capabilities: ["DAC_OVERRIDE", "FOWNER"],
    entrypoint: AGENT_COMMAND,
    command: ["serve"],
    env: {
      ...resticLimits(memoryMb),
      ...repositoryVariables(backups),
      RESTIC_CACHE_DIR: STATE.cache,
      TMPDIR: STATE.scratch,
      [CONFIG_VARIABLE]: literal(JSON.stringify(config)),
      // A new bundle restarts the agent.
      FIRSTHOP_AGENT_SHA256: hash("sha256", readBundle()),
    },
    networks: [...(repository ? (["outbound"] as const) : []), "metrics"],
    // The name by which a scraper finds the backups' metrics.
    alias: dockerName(environment, "backup"),
    mounts: [
      TOOLS_MOUNT,
      { ...PROGRAMS_MOUNT, readOnly: true },
      STATE_MOUNT,
      ...pipes,
      ...readOnlyMounts(parts, owners),
    ],
    readOnly: true,
    memoryMb: agentMemoryMb(environment, memoryMb),
    healthCommand: [
      BUSYBOX,
      "wget",
      "-q",
      "-Y",
      "off",
      "-O",
      "/dev/null",
      `http://127.0.0.1:${METRICS_PORT}/metrics`,
    ],
    startTimeoutMs: 60_000,
    stopTimeoutMs: 20_000,
    init: true,
  };
}
