import { ableToSignal, imageOptions, sharedWorkload } from "../components/app.ts";
import type { Kind } from "../components/component.ts";
import { hasApp } from "../description/environment.ts";
import type { Mount } from "../names.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { IS_BEATING, LAST_TICK_AWK, SCHEDULER, SCHEDULES_DIRECTORY, SCRATCH_PREFIX } from "./scheduler.ts";

export const SCHEDULES_MOUNT: Mount = { volume: "schedules", target: SCHEDULES_DIRECTORY };

/** The switch reads them from the container, and so do the commands: the description may be ahead of the host. */
export const SCHEDULE_VARIABLES = {
  name: "FIRSTHOP_SCHEDULE",
  cron: "FIRSTHOP_CRON",
  timeZone: "FIRSTHOP_TIME_ZONE",
} as const;

/** For the scheduler to notice a stop, and to record how the run ended. */
const SLACK_MS = 10_000;

export const scheduleKind: Kind = {
  role: "schedule",
  lifecycle: "release",
  title: "the schedule",
  replacement: "the new one takes over with the traffic, and a run that is going goes on to its end",
  outlastsRelease: true,
  // Old and new must share one volume.
  place: "data",
  volumes: ({ schedules }) =>
    Object.keys(schedules).length > 0 ? [{ key: SCHEDULES_MOUNT.volume, isDisposable: true }] : [],
  describe(environment) {
    if (!hasApp(environment)) return [];
    const { app, schedules } = environment;
    const shared = sharedWorkload(environment);
    return Object.entries(schedules).map(([name, schedule]) => {
      const { cron, timeZone, command, timeout, memoryMb, cpus } = schedule;
      const drain = Math.min(schedule.drainTimeout, timeout);
      const seconds = [timeout, drain, app.stopTimeout].map((ms) => String(Math.ceil(ms / 1000)));
      return {
        id: `schedule_${name}`,
        setting: `schedules.${name}`,
        workload: {
          ...shared,
          ...imageOptions({ capabilities: ableToSignal(app) }),
          ...{ role: this.role, memoryMb, cpus },
          entrypoint: [
            ...[BUSYBOX, "sh", "-c", literal(SCHEDULER), "scheduler", literal(LAST_TICK_AWK)],
            ...[BUSYBOX, `${SCHEDULES_DIRECTORY}/${name}`, SCRATCH_PREFIX, ...seconds],
            app.entrypoint ? "own" : "image",
          ],
          command: [...(app.entrypoint ?? []), ...command].map(literal),
          env: {
            ...shared.env,
            [SCHEDULE_VARIABLES.name]: name,
            [SCHEDULE_VARIABLES.cron]: cron,
            [SCHEDULE_VARIABLES.timeZone]: literal(timeZone),
          },
          mounts: [...shared.mounts, SCHEDULES_MOUNT],
          healthCommand: [BUSYBOX, "sh", "-c", literal(IS_BEATING), "health", SCRATCH_PREFIX],
          stopSignal: "SIGTERM",
          stopTimeoutMs: drain + app.stopTimeout + SLACK_MS,
          // As process 1, it inherits all that a job leaves behind.
          init: false,
        },
      };
    });
  },
};
