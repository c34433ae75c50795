/** The one list of what can be wrong with an environment. `status`, the metrics and the alerts all read it. */
import { backupProblems } from "../backups/status.ts";
import { scheduleProblems } from "../schedules/status.ts";
import { expiringCertificates, missingCertificates } from "./certificates.ts";
import { containerMemoryProblems, downProblems, limiterProblems } from "./containers.ts";
import type { Facts, Finding } from "./facts.ts";
import { diskProblems, hostMemoryProblems } from "./host.ts";
import { connectionProblems } from "./postgres.ts";
import { siteProblems } from "./site.ts";
import { errorProblems, floodProblems, signInProblems } from "./traffic.ts";
import { valkeyProblems } from "./valkey.ts";

export interface Check {
  /** The metric's label, and the start of its problems' IDs. */
  readonly name: string;
  /** How long a problem must be seen before it raises an alert. Default: a minute. */
  readonly forSeconds?: number;
  /** A deploy, a restore or maintenance may cause it on purpose, so it raises no alert meanwhile. */
  readonly mayBePlanned?: true;
  /** It shows in `status` and the metrics, and is not posted. */
  readonly isSilent?: true;
  find(facts: Facts): Iterable<Finding>;
}

const sentences = (texts: Iterable<string> = [], more?: Partial<Finding>) =>
  [...texts].map((text) => ({ ...more, text }));

export const CHECKS: readonly Check[] = [
  { name: "engine", find: ({ engineFaults }) => sentences(engineFaults) },
  { name: "disk", find: ({ disks = [] }) => disks.flatMap((disk) => [...diskProblems(disk)]) },
  { name: "down", mayBePlanned: true, find: downProblems },
  { name: "site", mayBePlanned: true, find: siteProblems },
  { name: "errors", mayBePlanned: true, find: errorProblems },
  { name: "limiter", mayBePlanned: true, find: limiterProblems },
  { name: "memory", find: (facts) => [...hostMemoryProblems(facts), ...containerMemoryProblems(facts)] },
  { name: "valkey", find: valkeyProblems },
  { name: "connections", mayBePlanned: true, find: connectionProblems },
  { name: "sign-in-attack", find: signInProblems },
  { name: "flood", find: floodProblems },
  { name: "certificate", find: expiringCertificates },
  // A first certificate by the DNS challenge takes a minute or two.
  { name: "certificate-missing", forSeconds: 150, mayBePlanned: true, find: missingCertificates },
  {
    name: "schedule",
    mayBePlanned: true,
    find: ({ environment, schedules = [] }) =>
      schedules.flatMap((schedule) =>
        sentences(scheduleProblems(environment, schedule), {
          subject: schedule.name,
          command: ["logs", `schedule-${schedule.name}`],
        }),
      ),
  },
  {
    name: "backup",
    find: ({ environment, backups }) =>
      sentences(backups && backupProblems(environment, backups), { command: ["logs", "agent"] }),
  },
  {
    name: "wal",
    // Its problems have lasted already.
    forSeconds: 15,
    find: ({ backups }) => sentences(backups?.pointInTime?.problems, { command: ["logs", "agent"] }),
  },
  { name: "alerts", isSilent: true, find: ({ undelivered }) => sentences(undelivered) },
];

export interface Problem extends Finding {
  readonly check: Check;
  /** The check's name and the subject, as in `down:worker-mail`. */
  readonly id: string;
}

export function findProblems(facts: Facts): Problem[] {
  return CHECKS.flatMap((check) =>
    [...check.find(facts)].map((found) => ({ ...found, check, id: `${check.name}:${found.subject ?? ""}` })),
  );
}
