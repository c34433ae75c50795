/** The agent's container, which takes the backups and runs the checks. It alone has the secrets of both. */
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { AGENT_COMMAND, METRICS_PORT, PATHS } from "../../agent/config.ts";
import { HEALTH_VARIABLE } from "../../agent/health/config.ts";
import { alertSecrets } from "../alerts/settings.ts";
import {
  agentMemoryMb,
  backupRisks,
  backupWork,
  pausedOwners,
  STATE_MOUNT,
  walConfig,
} from "../backups/agent.ts";
import { HOLDERS, PROGRAMS, readOnlyMounts } from "../backups/contents.ts";
import { pipesVolume } from "../backups/pause.ts";
import type { Environment } from "../description/environment.ts";
import { builtInStores, healthConfig } from "../health/config.ts";
import { dockerName, type Mount } from "../names.ts";
import { SCHEDULES_MOUNT } from "../schedules/component.ts";
import { packageFile } from "../scripts.ts";
import { repositorySecrets, secret } from "../secrets/names.ts";
import { BUSYBOX } from "../steps.ts";
import { expression, literal } from "../terraform/templates.ts";
import { TOOLS_MOUNT } from "./app.ts";
import type { Kind, Workload } from "./component.ts";

/** For an agent that takes no backups, and the short-lived Node of a command beside it. */
const CHECKS_MB = 192;

export const PROGRAMS_MOUNT = { volume: "programs", target: PATHS.programs } as const satisfies Mount;
const ALERTS_MOUNT = { volume: "alerts", target: PATHS.alerts } as const satisfies Mount;

export const readBundle = () => readFileSync(packageFile("dist/agent.mjs"));

export const hasAgent = ({ alerts, backups }: Environment) => alerts !== undefined || backups !== undefined;

export const agentKind: Kind = {
  role: "agent",
  alsoCalled: "backup",
  lifecycle: "server",
  title: "the agent",
  replacement: "stopped, then started anew; a backup that is being taken starts again",
  place: "data",
  volumes(environment) {
    const disposable = [
      ...(hasAgent(environment) ? [PROGRAMS_MOUNT.volume] : []),
      ...pausedOwners(environment).map(({ name }) => pipesVolume(name)),
      ...(environment.alerts ? [ALERTS_MOUNT.volume] : []),
    ];
    return [
      { key: STATE_MOUNT.volume, used: environment.backups !== undefined, guardedAs: "backups" },
      ...disposable.map((key) => ({ key, isDisposable: true })),
    ];
  },
  dataRisks: backupRisks,
  describe(environment) {
    if (!hasAgent(environment)) return [];
    const { agent, backups } = environment;
    const programs = [
      ...(backups ? [{ from: "restic", image: backups.image, names: ["restic"] }] : []),
      ...builtInStores(environment).map((store) => ({
        from: HOLDERS[store].role,
        names: [
          ...(PROGRAMS[store] ?? []),
          ...(store === "postgres" && walConfig(environment) ? ["pg_basebackup"] : []),
        ],
      })),
    ];
    return [{ image: agent.image, programs, workload: workloadOf(environment) }];
  },
};

function workloadOf(environment: Environment): Workload {
  const { alerts, backups, join, schedules } = environment;
  const work = backups && backupWork(environment, backups);
  const urls = Object.entries(alertSecrets(alerts));
  const secretVariables = Object.keys({
    ...alertSecrets(alerts),
    ...(backups && repositorySecrets(backups)),
  });
  return {
    role: agentKind.role,
    // Files in the volumes may be any user's.
    user: "0:0",
    capabilities: ["DAC_OVERRIDE", "FOWNER"],
    entrypoint: AGENT_COMMAND,
    command: ["serve"],
    env: {
      ...work?.env,
      ...Object.fromEntries(urls.map(([variable, name]) => [variable, expression(secret(name))])),
      [HEALTH_VARIABLE]: literal(JSON.stringify(healthConfig(environment, secretVariables))),
      // A new bundle restarts the agent.
      FIRSTHOP_AGENT_SHA256: hash("sha256", readBundle()),
    },
    networks: [
      ...(backups?.repository || alerts ? (["outbound"] as const) : []),
      "metrics",
      // The one network of a guest's that its edge is on.
      ...(join ? (["app"] as const) : []),
    ],
    // The name by which a scraper finds its metrics.
    alias: dockerName(environment, "backup"),
    mounts: [
      TOOLS_MOUNT,
      { ...PROGRAMS_MOUNT, readOnly: true },
      ...(work?.mounts ?? readOnlyMounts(builtInStores(environment), [])),
      ...(alerts ? [ALERTS_MOUNT] : []),
      ...(Object.keys(schedules).length > 0
        ? [{ volume: SCHEDULES_MOUNT.volume, target: PATHS.schedules, readOnly: true }]
        : []),
    ],
    readOnly: true,
    memoryMb: backups ? agentMemoryMb(environment, backups.memoryMb) : CHECKS_MB,
    healthCommand: [
      BUSYBOX,
      ..."wget -q -Y off -O /dev/null".split(" "),
      `http://127.0.0.1:${METRICS_PORT}/metrics`,
    ],
    startTimeoutMs: 60_000,
    stopTimeoutMs: 20_000,
    init: true,
  };
}
