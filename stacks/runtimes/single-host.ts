import { Container } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { dockerName, LABELS } from "../names.ts";
import { addressed } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import { containerConfig } from "./container.ts";
import type { Runtime } from "./runtime.ts";
import { releaseName } from "./spelling.ts";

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

    start(scope, { id, name, workload, replicas }, image, releaseId) {
      const resource = addressed(
        new Container(scope, id, {
          ...containerConfig(environment, workload, { [LABELS.release]: releaseId }),
          count: replicas,
          name: releaseName(environment, name),
          image: image.id,
          lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name", ...SET_BY_ENGINE] },
        }),
      );
      const names = Array.from({ length: replicas }, (_, index) =>
        expression(`docker_container.${id}[${index}].name`),
      );
      return { resource, names, hosts: names };
    },
  };
}
