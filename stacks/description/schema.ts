/** Every setting. Its comment is what editors show, and what `npm run docs` puts in docs/settings.md. */

import { z } from "zod";
import type { LimitSettings } from "../../middleware/env.ts";
import type { FloodLimits } from "../../traefik/routes.ts";
import { AlertSettings } from "../alerts/settings.ts";
import { AgentSettings, BackupSettings, type Backups } from "../backups/settings.ts";
import { type Preview, PreviewSettings } from "../previews/settings.ts";
import { ScheduleSettings } from "../schedules/settings.ts";
import { AccessorySettings, type App, appOrNone, WorkerSettings } from "./app-settings.ts";
import { allowDataLoss } from "./data-loss.ts";
import { DEFAULT_IMAGES } from "./images.ts";
import { PostgresSettings } from "./postgres-settings.ts";
import { BasicAuthSettings, redirects } from "./route-settings.ts";
import {
  domain,
  duration,
  filePath,
  image,
  matching,
  megabytes,
  ownVariableName,
  port,
  secretName,
  section,
  serviceImage,
  slug,
  text,
  whole,
} from "./values.ts";

const engine = matching(
  /^(ssh:\/\/([\w.-]+@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?|unix:\/\/\/[\w./@+ -]+)$/i,
  'is not an engine\'s address. Write "ssh://user@host" or "unix:///path/docker.sock".',
);

export class FloodSettings {
  /** Requests a second per address, or per IPv6 /64. @default 100 */
  perSecond = whole(1, 1_000_000).default(100);
  /** Requests in a burst. At most the default, as Traefik refills it in two idle seconds. @default 750, or twice perSecond if that is more or perSecond is under 100 */
  burst = whole(1, 2_000_000).optional();
  /** Requests at once per client. WebSockets and event streams count while open. @default 250 */
  inFlight = whole(1, 1_000_000).default(250);
  /**
   * Open connections per address, WebSockets included.
   * [More can exhaust the edge](security.md#what-one-address-can-hold).
   * @default 100 for each 1024 of edge.memoryMb
   */
  connections = whole(1, 1_000_000).optional();
}

export class MetricsSettings {
  /** Containers that may join the [metrics network](monitoring.md#prometheus), `<name>-metrics`. @default none */
  scrapers = z
    .array(matching(/^[a-z0-9][\w.-]+$/i, 'is not a container\'s name. Write it like "prometheus".'))
    .default([]);
  /** Where each replica's limiter serves its metrics, inside its container. @default 9464 */
  port = whole(1024, 65_535).default(9464);
}

export class SwarmSettings {
  /** The engines of the nodes that run Traefik. @default the environment's engine */
  edges = z.array(engine).default([]);
  /** Other nodes' engines, for `logs`, `exec` and `limits` to reach replicas through. @default none */
  nodes = z.array(engine).default([]);
  /** Encrypt the traffic between nodes. @default true */
  encrypted = z.boolean().default(true);
}

export class SshSettings {
  /** The private key to log in with. @default your SSH config's */
  identityFile = filePath.optional();
  /** The file that holds the host's key. @default your SSH config's */
  knownHostsFile = filePath.optional();
}

export class RegistrySettings {
  /** The registry's host, such as `ghcr.io`. */
  address = matching(
    /^([\w.-]+(:\d+)?|(https:\/\/)?[\w.-]+\.docker\.(io|com)(\/v[12])?\/?|https:\/\/docker\.io\/?)$/,
    'is not a registry. Write it like "ghcr.io".',
  );
  /** Who logs in. */
  username = text;
  /** The name of the secret that holds the password or token. */
  passwordSecret = secretName;
}

export class PortsSettings {
  /** For plain HTTP. @default 80; dev: 8080 */
  http = port.optional();
  /** For HTTPS, unless `tls` is off. @default 443 */
  https = port.default(443);
}

export class DnsSettings {
  /** Traefik's code for the provider, such as `cloudflare`. */
  provider = matching(/^[a-z0-9-]+$/, 'is not a provider code. Write it like "cloudflare".');
  /** The provider's plain variables. @default none */
  env = z.record(ownVariableName, text).default({});
  /** The names of the provider's secret variables. @default none */
  secrets = z.array(secretName).default([]);
  /** Name servers, as `host:port`, to ask whether the record has arrived. @default the zone's own */
  resolvers = z
    .array(matching(/^[\w.:[\]-]+:\d+$/, 'is not a resolver. Write it like "192.0.2.1:53".'))
    .default([]);
}

export class TlsSettings {
  /** Or `"own"`: [PEM text](domains.md#tls) in the secrets `TLS_CERTIFICATE` and `TLS_KEY`. @default "acme" */
  certificate = z.enum(["acme", "own"]).default("acme");
  /** The ACME account's contact. @default none */
  email = matching(/^[\w.+-]+@[\w.-]+$/, "is not an email address. Correct it, or leave it out.").optional();
  /** Use the DNS challenge in place of the HTTP challenge. @default none */
  dns = section(DnsSettings).optional();
  /** An ACME directory's URL. @default Let's Encrypt */
  server = matching(
    /^https:\/\/[\w.:/[\]-]+$/,
    "is not an https:// URL. Name the ACME directory.",
  ).optional();
  /** The PEM certificate that signs a private ACME server's HTTPS. @default none */
  serverAuthority = text.optional();
  /** How long browsers insist on HTTPS for the domain. @default "365d" */
  hsts = duration("365d");
}

const environmentName = matching(
  /^[a-z]([a-z0-9-]{0,22}[a-z0-9])?$/,
  "cannot start a container's name. Use up to 24 lower-case letters, digits and dashes.",
);

export class EdgeSettings {
  /** The `name` of the environment [whose Traefik serves this one](hosts.md#many-sites-on-one-host), in place of its own. @default none */
  join = environmentName.optional();
  /** Major 3. The configuration is generated for the version in the tag. @default "traefik:v3.7.20" */
  image = serviceImage(DEFAULT_IMAGES.traefik, (major) => major === 3, "3");
  /** The most that the container may take, which it does only under attack. @default 1024 */
  memoryMb = megabytes.default(1024);
  /** For a client to send a whole request, an upload included. @default "1h" */
  readTimeout = duration("1h");
  /** For a connection between requests. @default "60s" */
  idleTimeout = duration("60s");
  /**
   * For a request's line and headers: room for the 16 kB that Node takes.
   * Raise `edge.memoryMb` in step, and set `flood.connections`. @default 18
   */
  maxHeaderKb = whole(4, 1024).optional();
}

export class ValkeySettings {
  /** Major 9. @default "valkey/valkey:9.1.2-alpine" */
  image = serviceImage(DEFAULT_IMAGES.valkey, (major) => major === 9, "9");
  /** For data. The container gets twice this plus 64 MB, as an AOF rewrite can double its use. @default 256 */
  maxMemoryMb = megabytes.default(256);
}

export class WaiverSettings {
  /** The finding's code, as `firsthop check` prints it. */
  code = z.string();
  /** The address of the resource that it was found at. */
  resource = z.string();
  /** Tells reviewers why the risk is acceptable. */
  reason = z.string().trim().min(10, "says too little. Tell reviewers why the risk is acceptable.");
}

const swarm = section(SwarmSettings);
const tls = section(TlsSettings);

class Settings {
  /** Starts the name of every container, network and volume. @default firsthop-<environment> */
  name = environmentName.optional();
  /** A host name, or a list whose first is the main one, with any [wildcards](domains.md#wildcard-domains). Other hosts get 404. `dev` serves any. @default none */
  domain = z.union([domain.transform((one) => [one]), z.array(domain)]).default([]);
  /** Names that [redirect](domains.md#redirects) to another, as in `{ "www.example.com": "example.com" }`. @default none */
  redirects = redirects;
  /** [One password](domains.md#a-password-for-the-whole-site) in front of the whole site. @default none */
  basicAuth = section(BasicAuthSettings).optional();
  /** [Asks search engines](domains.md#a-password-for-the-whole-site) to list nothing of the site. @default false */
  noindex = z.boolean().default(false);
  /** Your web app. With `false`, the environment is [only an edge](hosts.md#an-owner-with-no-app) for others to join. */
  app = appOrNone;
  /** Background processes, by name. They are released with the app. @default none */
  workers = z.record(slug, section(WorkerSettings)).default({});
  /** [Commands that run on a timetable](workers.md), by name, in the app's image. @default none */
  schedules = z.record(slug, section(ScheduleSettings)).default({});
  /** [Other servers that the app needs](volumes.md#accessories), by name, such as a search server. @default none */
  accessories = z.record(slug, section(AccessorySettings)).default({});
  /**
   * [The limiter's rules](limiter.md). These win over `limits` in code.
   * Counters may take a quarter of Valkey's memory. @default the limiter's
   */
  limits = z.custom<LimitSettings>().default({});
  /** What the edge allows each client, before the app is asked. */
  flood = section(FloodSettings).prefault({});
  /** [Short-lived copies](ci.md#previews) of this environment, such as one for each pull request. @default none */
  previews = section(PreviewSettings).optional();
  /** [Who is told](monitoring.md#alerts) when something breaks. @default nobody */
  alerts = section(AlertSettings).optional();
  /** The metrics of the limiter, the edge and the agent. */
  metrics = section(MetricsSettings).prefault({});

  /** The Docker engine: `ssh://user@host[:port]` or `unix:///path`. @default where docker goes */
  engine = engine.optional();
  /** [Run on the swarm](swarm.md) that `engine` is a manager of. The stores stay on that node. @default false */
  swarm = z.union([z.boolean().transform((on) => (on ? swarm.parse({}) : undefined)), swarm]).optional();
  /** How to log in to an `ssh://` engine. */
  ssh = section(SshSettings).prefault({});
  /** Logins for private registries. Others use `docker login`. @default none */
  registries = z.array(section(RegistrySettings)).default([]);
  /** The IPv4 address to publish on. @default "0.0.0.0"; dev: "127.0.0.1" */
  address = z.ipv4('is not an IPv4 address. Write it like "0.0.0.0".').optional();
  /** [Publish on IPv6 too](server.md#point-the-domain-at-it). @default false */
  ipv6 = z.boolean().default(false);
  /** The host's ports that the edge publishes. With `edge.join`, those of that edge. */
  ports = section(PortsSettings).prefault({});
  /** HTTPS, by default from Let's Encrypt by the HTTP challenge. `false` turns it off. @default {}; dev: false */
  tls = z.union([z.literal(false), tls]).optional();

  /** Traefik, which takes every request first. */
  edge = section(EdgeSettings).prefault({});
  /** The store for counters, sessions and queues. `"external"` takes the secret `VALKEY_URL`. With no limiter, `false` is none. @default {} */
  valkey = z.union([z.literal(["external", false]), section(ValkeySettings)]).prefault({});
  /** The database. `"external"` takes the secret `DATABASE_URL`, and `false` is none. @default {} */
  postgres = z.union([z.literal(["external", false]), section(PostgresSettings)]).prefault({});
  /** [Scheduled backups](backups.md). `false` says that you take your own. @default on the host, if it keeps data; dev: none */
  backups = z.union([z.literal(false), section(BackupSettings)]).optional();
  /** [The program on the host](monitoring.md) that takes every backup and sends the alerts. */
  agent = section(AgentSettings).prefault({});
  /** A static busybox, for health checks and short tasks. @default "busybox:1.37.0-musl" */
  toolsImage = image.default(DEFAULT_IMAGES.busybox);

  /** A dotenv file of [secrets](secrets.md). @default none */
  secretsFile = filePath.optional();
  /** In place of `secretsFile`: [a program](secrets.md#secrets) that prints one, as in `["sops", "-d", "secrets.env"]`. @default none */
  secretsCommand = z.array(text).min(1, "is empty. Name the program, and then its arguments.").optional();
  /** [Where the state is kept](secrets.md#state): one Terraform backend, as in `{ s3: { … } }`. @default the host */
  backend = z.record(z.string(), z.record(z.string(), z.json())).optional();
  /** [What a deploy or a destroy may lose](deploy.md#data-at-risk): names such as `["backups.keep"]`, or `true` for all. @default false; dev: true */
  allowDataLoss = allowDataLoss.optional();
  /** [Findings that you accept](security.md#invariants). @default none */
  waivers = z.array(section(WaiverSettings)).default([]);
}

export const environmentSchema = section(Settings);

/** What a user writes for one environment. */
export type Description = z.input<typeof environmentSchema>;
export type ParsedDescription = z.output<typeof environmentSchema>;
export type Swarm = z.output<typeof swarm>;
export type Tls = z.output<typeof tls>;
export const DEFAULT_TLS: Tls = tls.parse({});
export const DEFAULT_EDGE = section(EdgeSettings).parse({});

/** A description with every default filled in. Durations are milliseconds. */
export interface Environment
  extends Omit<
    ParsedDescription,
    "app" | "name" | "domain" | "flood" | "address" | "ports" | "tls" | "backups"
  > {
  /** Absent where none are kept. */
  readonly backups?: Backups | undefined;
  /** Its key in the environments file, and its stack's name. */
  readonly id: string;
  readonly name: string;
  /** `edge.join`, where an `Owner` has it. */
  readonly join?: string;
  /** Absent with `app: false`, where the environment is only an edge for others to join. */
  readonly app?: App | undefined;
  readonly preview?: Preview;
  readonly isDev: boolean;
  readonly domains: readonly string[];
  readonly flood: FloodLimits;
  readonly address: string;
  readonly ports: { readonly http: number; readonly https: number };
  readonly tls: Tls | false;
  readonly url: string;
  readonly allowDataLoss: boolean | string[];
}

export interface AppEnvironment extends Environment {
  readonly app: App;
}

export const hasApp = (environment: Environment): environment is AppEnvironment =>
  environment.app !== undefined;
