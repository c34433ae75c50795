/** Settings that are each well formed, and cannot work together. */
import { sharedBuffersMb } from "../../postgres/parameters.ts";
import { baseOf, isWildcard } from "../../traefik/hosts.ts";
import { alertConflicts } from "../alerts/conflicts.ts";
import { backupConflicts } from "../backups/conflicts.ts";
import { previewConflicts, trustedPreviews } from "../previews/conflicts.ts";
import { scheduleConflicts } from "../schedules/conflicts.ts";
import { appConflicts } from "./app-conflicts.ts";
import { largestBurst } from "./flood.ts";
import { guestClashes, guestConflicts, hostsOf, settingOfHost } from "./guests.ts";
import type { Problem } from "./problems.ts";
import { redirectConflicts } from "./redirect-conflicts.ts";
import type { Environment } from "./schema.ts";
import { swarmConflicts } from "./swarm-conflicts.ts";

const BACKEND_SECRETS =
  /^(access_key|secret_key|password|client_secret|sas_token|.*token|encryption_key|sse_customer_key)$/;

/** Backends that lock only when asked to, and the settings that ask. */
const LOCK_SETTINGS: Record<string, readonly string[]> = {
  s3: ["use_lockfile", "dynamodb_table"],
  http: ["lock_address"],
  oss: ["tablestore_table"],
};

export function conflicts(environment: Environment): Problem[] {
  return [
    appConflicts,
    storeConflicts,
    metricsConflicts,
    edgeConflicts,
    wildcardConflicts,
    redirectConflicts,
    swarmConflicts,
    guestConflicts,
    previewConflicts,
    scheduleConflicts,
    backendConflicts,
    secretsConflicts,
    backupConflicts,
    alertConflicts,
  ].flatMap((find) => [...find(environment)]);
}

function* storeConflicts({ app, postgres, limits, valkey, workers }: Environment): Generator<Problem> {
  if (!app) return;
  if (valkey === false && app.limiter) {
    yield {
      path: "valkey",
      message: "The limiter keeps its counters there. Remove this setting, or set app.limiter: false.",
    };
  }
  if (typeof postgres === "object" && sharedBuffersMb(postgres.parameters) > postgres.memoryMb / 2) {
    yield {
      path: "postgres.parameters.shared_buffers",
      message: `${postgres.parameters.shared_buffers} is over half of postgres.memoryMb (${postgres.memoryMb}), so the kernel would kill Postgres as the buffers fill. Lower it, or raise memoryMb.`,
    };
  }
  for (const [store, setting] of Object.entries({ Postgres: postgres, Valkey: valkey })) {
    if (setting !== "external" || app.outbound) continue;
    yield {
      path: "app.outbound",
      message: `false cuts the app off from its external ${store}. Turn it on, or use the built-in ${store}.`,
    };
  }
  if (valkey === "external") {
    for (const [name] of Object.entries(workers).filter(([, worker]) => !worker.healthCommand)) {
      yield {
        path: `workers.${name}.healthCommand`,
        message:
          "By default it asks the built-in Valkey, and there is none. Name a command that passes while the worker is well.",
      };
    }
  }
  if (typeof valkey !== "object") return;
  const share = limits.state?.valkeyMegabytes ?? 0;
  if (share > valkey.maxMemoryMb / 2) {
    yield {
      path: "limits.state.valkeyMegabytes",
      message: `${share} is over half of valkey.maxMemoryMb (${valkey.maxMemoryMb}), so counters could crowd out sessions and queues. Lower it, or give Valkey more.`,
    };
  }
}

function* metricsConflicts({ app, metrics }: Environment): Generator<Problem> {
  if (app?.limiter && metrics.port === app.port) {
    yield { path: "metrics.port", message: `${metrics.port} is app.port too. Give each its own port.` };
  }
}

function* edgeConflicts(environment: Environment): Generator<Problem> {
  const { flood, tls, ports, address, ipv6, join } = environment;
  const largest = largestBurst(flood.perSecond);
  if (flood.burst > largest) {
    yield {
      path: "flood.burst",
      message: `${flood.burst} is over twice flood.perSecond, and Traefik refills the whole burst after two idle seconds. Use ${largest} or less.`,
    };
  }
  if (ipv6 && address !== "0.0.0.0") {
    yield {
      path: "ipv6",
      message: `true publishes on every IPv6 address, while address keeps IPv4 to ${address}. Drop one of them.`,
    };
  }
  if (!tls || join) return;
  if (ports.http === ports.https) {
    yield { path: "ports.https", message: `${ports.https} is ports.http too. Give each its own port.` };
  }
  if (tls.certificate === "own") {
    for (const key of (["dns", "email", "server", "serverAuthority"] as const).filter((name) => tls[name])) {
      yield {
        path: `tls.${key}`,
        message: 'This is for ACME, and tls.certificate is "own". Remove one of them.',
      };
    }
    return;
  }
  if (!tls.dns && (ports.http !== 80 || address.startsWith("127."))) {
    yield {
      path: "tls",
      message: `The HTTP challenge arrives on public port 80, and this environment listens on ${address}:${ports.http}. Use that port, tls.dns, or tls.certificate "own".`,
    };
  }
  for (const name of hostsOf(environment).filter(
    (domain) => !tls.server && !/[^*]\.[a-z][a-z0-9-]*$/.test(domain),
  )) {
    yield {
      path: settingOfHost(environment, name),
      message: `"${name}" is not a public name, so Let's Encrypt would refuse it. Use a domain, your own certificate, or tls: false.`,
    };
  }
}

function* wildcardConflicts(environment: Environment): Generator<Problem> {
  const { domains, join, tls } = environment;
  const [first] = hostsOf(environment).filter(isWildcard);
  if (!first) return;
  if (first === domains[0]) {
    yield {
      path: "domain",
      message: `"${first}" is a wildcard, and the app's URL and health check need one host. Add one, as in ["${baseOf(first)}", "${first}"].`,
    };
  }
  if (tls && tls.certificate === "acme" && !tls.dns && !join) {
    yield {
      path: "tls.dns",
      message: `"${first}" is a wildcard, which only the DNS challenge can prove. Name your DNS provider here, or use tls.certificate "own".`,
    };
  }
}

function* secretsConflicts({ secretsCommand, secretsFile }: Environment): Generator<Problem> {
  if (secretsCommand && secretsFile)
    yield { path: "secretsCommand", message: "secretsFile is set too. Keep one of them." };
}

function* backendConflicts({ backend }: Environment): Generator<Problem> {
  if (!backend) return;
  const entries = Object.entries(backend);
  if (entries.length !== 1) {
    yield { path: "backend", message: `It names ${entries.length} backends. Name one, as in { pg: {} }.` };
  }
  for (const [type, settings] of entries) {
    const locks = LOCK_SETTINGS[type];
    if (settings.lock === false || (locks && !locks.some((key) => settings[key]))) {
      yield {
        path: `backend.${type}`,
        message: `It would not lock, so two deploys could run at once. Set ${locks?.[0] ?? "lock"}.`,
      };
    }
    for (const [key, value] of Object.entries(settings)) {
      if (
        BACKEND_SECRETS.test(key) ||
        /:\/\/[^/@]*:[^@]*@|password=|PRIVATE KEY/.test(JSON.stringify(value))
      ) {
        yield {
          path: `backend.${type}.${key}`,
          message:
            "It holds a secret, which synth would write to disk. Use the backend's environment variable.",
        };
      }
    }
  }
}

/** Environments that would take each other's names or ports. */
export function* clashes(environments: readonly Environment[]): Generator<Problem> {
  yield* guestClashes(environments);
  yield* trustedPreviews(environments);
  for (const [index, later] of environments.entries()) {
    for (const earlier of environments.slice(0, index).filter(({ engine }) => engine === later.engine)) {
      if (earlier.name === later.name) {
        yield {
          path: `${later.id}.name`,
          message: `"${later.name}" is also the name of ${earlier.id}, on the same engine. Give each its own.`,
        };
      }
      // With no engine named, each deploy may get a different one from DOCKER_HOST. `check` reports that.
      const taken = sharedPort(later, earlier);
      if (later.engine && taken) {
        yield {
          path: `${later.id}.ports`,
          message: `${earlier.id} publishes port ${taken} on the same engine. Give each its own ports, or share its Traefik with edge: { join: "${earlier.name}" }.`,
        };
      }
    }
  }
}

/** A port that both would publish, if they were on one engine. */
export function sharedPort(one: Environment, other: Environment): number | undefined {
  const overlap = one.address === other.address || [one.address, other.address].includes("0.0.0.0");
  return publishedPorts(one).find((port) => overlap && publishedPorts(other).includes(port));
}

function publishedPorts({ join, ports, tls }: Environment): number[] {
  if (join) return [];
  return tls ? [ports.http, ports.https] : [ports.http];
}
