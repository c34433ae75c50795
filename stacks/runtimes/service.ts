import type { ServiceConfig } from "../cdktf.ts";
import type { Workload } from "../components/component.ts";
import { labelsOf, type Owner } from "../names.ts";
import { plainText } from "../record.ts";
import { expression, literal } from "../terraform/templates.ts";
import { ESCAPED_BRACES } from "./escapes.ts";
import {
  capabilitiesOf,
  goDuration,
  healthcheckOf,
  LOG_OPTIONS,
  labelList,
  networksOf,
  SHARED_MEMORY,
  SWARM_HEALTH_INTERVAL_MS,
  tmpfsOf,
  volumesOf,
} from "./spelling.ts";

type ContainerSpec = ServiceConfig["taskSpec"]["containerSpec"];

interface Extras extends Pick<ContainerSpec, "image" | "hostname" | "hosts" | "secrets"> {
  readonly constraints?: string[];
  readonly labels?: Readonly<Record<string, string>>;
}

/** A workload as a Swarm service. Spelled as the provider reads it back, so that plans come clean. */
export function serviceConfig(
  owner: Owner,
  workload: Workload,
  { constraints, labels: extraLabels, ...extras }: Extras,
): Omit<ServiceConfig, "name"> {
  const labels = labelList({ ...labelsOf(owner, workload.role), ...extraLabels });
  const env = Object.entries(workload.env).map(([name, value]) => [name, untemplated(value)]);
  // A service has no shm_size, and the provider crashes on a tmpfs's size. Only the memory limit bounds this one.
  const shared = workload.sharedMemoryMb ? [SHARED_MEMORY] : [];
  const inMemory = [...Object.keys(tmpfsOf(workload)), ...shared].map((target) => ({
    type: "tmpfs",
    target,
  }));
  return {
    labels,
    taskSpec: {
      containerSpec: {
        ...extras,
        labels,
        command: workload.entrypoint && [...workload.entrypoint],
        args: workload.command && [...workload.command],
        env: Object.fromEntries(env),
        mounts: [...volumesOf(owner, workload), ...inMemory],
        user: workload.user,
        readOnly: workload.readOnly,
        capDrop: ["ALL"],
        capAdd: capabilitiesOf(workload),
        healthcheck: healthcheckOf(workload, SWARM_HEALTH_INTERVAL_MS, shortDuration),
        stopSignal: workload.stopSignal,
        stopGracePeriod: shortDuration(workload.stopTimeoutMs),
      },
      networksAdvanced: networksOf(workload),
      placement: constraints && { constraints },
      resources: {
        limits: {
          memoryBytes: workload.memoryMb * 2 ** 20,
          nanoCpus: workload.cpus && Math.round(workload.cpus * 1e9),
        },
      },
      restartPolicy: { condition: "any", delay: "1s", window: "0s", maxAttempts: 0 },
      logDriver: { name: "json-file", options: LOG_OPTIONS },
    },
    endpointSpec: {
      // No virtual address: Traefik picks the replica, and knows when each has finished.
      mode: "dnsrr",
      ports: workload.ports?.map(({ external, internal }) => ({
        targetPort: internal,
        publishedPort: external,
        publishMode: "host",
      })),
    },
  };
}

function untemplated(template: string): string {
  const [open, escaped] = ["{{", ESCAPED_BRACES];
  const secret = /^\$\{(local\.secret_\w+)\}$/.exec(template)?.[1];
  if (secret) return expression(`replace(${secret}, ${quoted(open)}, ${quoted(escaped)})`);
  const text = plainText(template);
  return text.includes(open) ? literal(text.replaceAll(open, escaped)) : template;
}

/** With its braces spelled out, which keeps the template around it easy to read back. */
function quoted(text: string): string {
  return `"${text.replaceAll("{", "\\u007b").replaceAll("}", "\\u007d")}"`;
}

function shortDuration(ms: number): string {
  return goDuration(ms).replace(/m0s$/, "m").replace(/h0m$/, "h");
}
