import { Container, type ContainerConfig } from "../cdktf.ts";
import type { Workload } from "../components/component.ts";
import type { Environment } from "../description/environment.ts";
import { dockerName, LABELS, labelsOf, type Owner } from "../names.ts";
import { addressed } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import type { Runtime } from "./runtime.ts";
import {
  capabilitiesOf,
  healthcheckOf,
  hostHealthIntervalMs,
  LOG_OPTIONS,
  labelList,
  networksOf,
  releaseName,
  tmpfsOf,
  volumesOf,
} from "./spelling.ts";
import { TEMPLATE_SUFFIX } from "./template.ts";

/** An engine adds its default log options and ulimits, which would otherwise replace the container at every plan. */
const SET_BY_ENGINE = ["log_opts", "ulimit"];

/** Each replica is a container. */
export function singleHost(environment: Environment): Runtime {
  return {
    networkSettings: {},

    serve: (scope, { id, name, workload }, image) =>
      addressed(
        new Container(scope, id, {
          ...containerConfig(environment, workload),
          name: dockerName(environment, name),
          image: image.id,
          // Engines list IPv4 and IPv6 ports in different orders. A real change to them changes the revision.
          lifecycle: { ignoreChanges: ["ports", ...SET_BY_ENGINE] },
        }),
      ),

    start(scope, { id, kind, name, workload, replicas }, image, releaseId) {
      const isTemplate = kind.outlastsRelease === true;
      const resource = addressed(
        new Container(scope, id, {
          ...containerConfig(environment, workload, { [LABELS.release]: releaseId }),
          count: replicas,
          name: releaseName(environment, name) + (isTemplate ? TEMPLATE_SUFFIX : ""),
          start: isTemplate ? false : undefined,
          image: image.id,
          lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name", ...SET_BY_ENGINE] },
        }),
      );
      const names = Array.from({ length: replicas }, (_, index) => {
        const own = `docker_container.${id}[${index}].name`;
        return expression(isTemplate ? `trimsuffix(${own}, "${TEMPLATE_SUFFIX}")` : own);
      });
      return { resource, names, hosts: names };
    },
  };
}

/** A workload as one hardened container. Spelled as the provider reads it back, so that plans come clean. */
function containerConfig(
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
    stdinOpen: workload.keepsInputOpen,
    readOnly: workload.readOnly,
    tmpfs: tmpfsOf(workload),
    capabilities: { drop: ["ALL"], add: capabilitiesOf(workload) },
    securityOpts: ["no-new-privileges"],
    cpus: workload.cpus?.toString(),
    memory: workload.memoryMb,
    memorySwap: workload.memoryMb,
    shmSize: workload.sharedMemoryMb,
    logDriver: "json-file",
    logOpts: LOG_OPTIONS,

    healthcheck: healthcheckOf(workload, hostHealthIntervalMs(workload)),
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
