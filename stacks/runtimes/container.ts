import type { ContainerConfig } from "../cdktf.ts";
import { expression } from "../hcl.ts";
import { dockerName, labelsOf, type Owner } from "../names.ts";
import type { Workload } from "../workloads/workload.ts";

export function labelList(labels: Readonly<Record<string, string>>) {
  return Object.entries(labels).map(([label, value]) => ({ label, value }));
}

export function tmpfsOf({ writable = [] }: Pick<Workload, "writable">): Record<string, string> {
  return Object.fromEntries(["/tmp", ...writable].map((path) => [path, "rw,nosuid,nodev,mode=1777"]));
}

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
    networksAdvanced: workload.networks.map((network) => ({
      name: expression(`docker_network.${network}.id`),
      aliases: workload.alias ? [workload.alias] : undefined,
    })),
    ports: workload.ports && [...workload.ports],
    mounts: workload.mounts.map(({ volume, target, readOnly }) => ({
      type: "volume",
      source: dockerName(owner, volume),
      target,
      readOnly,
    })),

    user: workload.user,
    init: workload.init,
    readOnly: workload.readOnly,
    tmpfs: tmpfsOf(workload),
    capabilities: { drop: ["ALL"] },
    securityOpts: ["no-new-privileges"],
    memory: workload.memoryMb,
    memorySwap: workload.memoryMb,
    logDriver: "json-file",
    logOpts: { "max-size": "10m", "max-file": "5" },

    healthcheck: {
      test: ["CMD", ...workload.healthCommand],
      interval: "5s",
      timeout: "4s",
      retries: 3,
      startPeriod: goDuration(workload.startTimeoutMs),
    },
    restart: "unless-stopped",
    stopSignal: workload.stopSignal,
    stopTimeout: stopSeconds,
    destroyGraceSeconds: stopSeconds,
    // With must_run, a mere plan deletes a stopped container.
    mustRun: false,
  };
}

/** An engine adds its own default log options, which would otherwise replace the container at every plan. */
export const SET_BY_ENGINE = ["log_opts"];

function goDuration(ms: number): string {
  const total = Math.ceil(ms / 1000);
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  return `${hours ? `${hours}h` : ""}${hours || minutes ? `${minutes}m` : ""}${total % 60}s`;
}
