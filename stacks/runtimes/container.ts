import type { ContainerConfig } from "../cdktf.ts";
import type { Workload } from "../components/component.ts";
import { labelsOf, type Owner } from "../names.ts";
import { healthcheckOf, LOG_OPTIONS, labelList, networksOf, tmpfsOf, volumesOf } from "./spelling.ts";

/** A workload as one hardened container. Spelled as the provider reads it back, so that plans come clean. */
export function containerConfig(
  owner: Owner,
  workload: Workload,
  extraLabels: Readonly<Record<string, string>> = {},
): Omit<ContainerConfig, "name" | "image"> {
  const stopSeconds = Math.ceil(workload.stopTimeoutMs / 1000);
  return {
    labels: labelList({ ...labelsOf(owner, workload.role), ...extraLabels }),
    entrypoint: workload.entrypoint && [...workload.entrypoint],
    command: workload.command && [...workload.command],
    env: Object.entries(workload.env).map(([name, value]) => `${name}=${value}`),
    networksAdvanced: networksOf(workload),
    ports: workload.ports && [...workload.ports],
    mounts: volumesOf(owner, workload),

    user: workload.user,
    init: workload.init,
    readOnly: workload.readOnly,
    tmpfs: tmpfsOf(workload),
    capabilities: { drop: ["ALL"] },
    securityOpts: ["no-new-privileges"],
    memory: workload.memoryMb,
    memorySwap: workload.memoryMb,
    shmSize: workload.sharedMemoryMb,
    logDriver: "json-file",
    logOpts: LOG_OPTIONS,

    healthcheck: healthcheckOf(workload),
    restart: "unless-stopped",
    stopSignal: workload.stopSignal,
    stopTimeout: stopSeconds,
    destroyGraceSeconds: stopSeconds,
    // An image may declare a VOLUME, and the provider would delete it with the container.
    removeVolumes: false,
    // With must_run, a mere plan deletes a stopped container.
    mustRun: false,
  };
}
