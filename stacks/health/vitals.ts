/** Lets the agent, which has no Docker socket, learn how the containers with a user's image are. */
import { VITALS_PIPE } from "../../agent/health/config.ts";
import type { Workload } from "../components/component.ts";
import { readScript } from "../scripts.ts";
import { BUSYBOX, TOOLS_DIRECTORY } from "../steps.ts";
import { literal } from "../terraform/templates.ts";

/** With or without an agent, so that adding one restarts nothing else. */
export function reportingVitals(workload: Workload, group: string, replicas: number): Workload {
  const script = literal(readScript("stacks/health/report-vitals.sh"));
  const label = `${group} ${replicas} ${workload.memoryMb}`;
  const wrapper = [
    BUSYBOX,
    "sh",
    "-c",
    script,
    "health",
    BUSYBOX,
    `${TOOLS_DIRECTORY}/${VITALS_PIPE}`,
    label,
  ];
  return { ...workload, healthCommand: [...wrapper, ...workload.healthCommand] };
}
