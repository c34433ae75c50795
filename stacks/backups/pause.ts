/** Lets the agent pause the containers that write to a volume. agent/backups/pause.ts is the other side. */
import { ableToSignal } from "../components/app.ts";
import type { Workload } from "../components/component.ts";
import { readScript } from "../scripts.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";

const PIPES = "/.firsthop-pipes";
export const PIPE_NAME = "request";

/**
 * Visitors wait while the app is paused, and Traefik gives a replica up after 15 s. A swarm replaces a task at its third
 * failed health check.
 */
export const LONGEST_PAUSE_SECONDS = { app: 9, accessory: 540, swarm: 9 };

/** One for each owner of volumes, so that none can pause another. */
export const pipesVolume = (owner: string) => `pipes-${owner}` as const;

export function pausable(workload: Workload, owner: string, seconds: number): Workload {
  const scripts = ["pause-hook.sh", "pause.sh"].map((name) => literal(readScript(`stacks/backups/${name}`)));
  const [hook = "", pause = ""] = scripts;
  const capabilities = workload.capabilities && ableToSignal({ capabilities: [...workload.capabilities] });
  return {
    ...workload,
    capabilities: capabilities && [...new Set(capabilities)].sort(),
    mounts: [...workload.mounts, { volume: pipesVolume(owner), target: PIPES, readOnly: true }],
    healthCommand: [
      BUSYBOX,
      "sh",
      "-c",
      hook,
      "health",
      BUSYBOX,
      pause,
      `${PIPES}/${PIPE_NAME}`,
      String(seconds),
      ...workload.healthCommand,
    ],
  };
}
