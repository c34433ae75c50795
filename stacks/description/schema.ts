import { z } from "zod";
import type { LimitSettings } from "../../middleware/env.ts";
import { DEFAULT_IMAGES } from "./images.ts";
import {
  command,
  containerPath,
  domain,
  duration,
  filePath,
  image,
  matching,
  megabytes,
  ownVariableName,
  port,
  secretName,
  serviceImage,
  slug,
  text,
  urlPath,
  variableName,
  whole,
} from "./values.ts";

const build = z.strictObject({
  context: filePath,
  /** Relative to the context. */
  dockerfile: filePath.default("Dockerfile"),
  target: text.optional(),
  /** Stored in the image's history, so never a secret. */
  args: z.record(variableName, text.optional()).default({}),
  /** Names of secrets for `RUN --mount=type=secret,id=NAME`. The running app does not get them. */
  secrets: z.array(secretName).default([]),
  /** How much build cache the engine keeps. What the last build used stays even past this. */
  cacheMb: whole(1, 1_048_576).default(1024),
});

const app = z.strictObject({
  /** A pinned image. Give this or `build`. */
  image: image.optional(),
  build: build.optional(),
  command: command.optional(),
  /** Runs once per release, from the new image, before its replicas start. */
  migrate: command.optional(),
  port: port.default(3000),
  healthPath: urlPath.default("/healthz"),
  replicas: whole(1, 32).default(1),
  /** Plain values, shown in plans. */
  env: z.record(ownVariableName, text.optional()).default({}),
  /** Names of variables whose values come from `TF_VAR_<name>` or from `secretsFile`. */
  secrets: z.array(secretName).default([]),
  /** Give the app `NAME_FILE` in place of `NAME` for each secret. */
  secretsAsFiles: z.boolean().default(false),
  user: matching(/^[\w.-]+(:[\w.-]+)?$/, 'is not a user. Write it like "1000:1000".').default("1000:1000"),
  memoryMb: megabytes.default(512),
  readOnly: z.boolean().default(true),
  /** Folders besides /tmp that the app writes to. They live in memory. */
  writable: z.array(containerPath).default([]),
  /** Whether the app and its workers can reach the internet. */
  outbound: z.boolean().default(true),
  startTimeout: duration("60s"),
  migrateTimeout: duration("10m"),
  /** How long an old release may take to finish its requests. */
  drainTimeout: duration("30s"),
  /** From the stop signal to the kill. */
  stopTimeout: duration("10s"),
});

const worker = z.strictObject({
  command,
  replicas: whole(1, 32).default(1),
  memoryMb: megabytes.default(256),
  /** Default: the worker can reach Valkey. */
  healthCommand: command.optional(),
});

const tls = z.strictObject({
  /** `"own"` takes the PEM text from the secrets `TLS_CERTIFICATE` and `TLS_KEY`. */
  certificate: z.enum(["acme", "own"]).default("acme"),
  email: matching(/^[\w.+-]+@[\w.-]+$/, "is not an email address. Correct it, or leave it out.").optional(),
  /** Switches from the HTTP challenge to the DNS challenge. */
  dns: z
    .strictObject({
      provider: matching(/^[a-z0-9-]+$/, 'is not a provider code. Write it like "cloudflare".'),
      env: z.record(ownVariableName, text).default({}),
      secrets: z.array(secretName).default([]),
      resolvers: z
        .array(matching(/^[\w.:[\]-]+:\d+$/, 'is not a resolver. Write it like "192.0.2.1:53".'))
        .default([]),
    })
    .optional(),
  /** An ACME directory. Default: Let's Encrypt. */
  server: matching(/^https:\/\/[\w.:/[\]-]+$/, "is not an https:// URL. Name the ACME directory.").optional(),
  /** The PEM certificate that a private ACME server's own HTTPS is signed by. */
  serverAuthority: text.optional(),
  hsts: duration("365d"),
});

const postgres = z.strictObject({
  image: serviceImage(DEFAULT_IMAGES.postgres, (major) => major >= 18, "18 and later"),
  memoryMb: whole(128, 1_048_576).default(512),
  maxConnections: whole(10, 10_000).default(100),
});

const valkey = z.strictObject({
  image: serviceImage(DEFAULT_IMAGES.valkey, (major) => major === 9, "9"),
  maxMemoryMb: megabytes.default(256),
});

const engine = matching(
  /^(ssh:\/\/([\w.-]+@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?|unix:\/\/\/[\w./@+ -]+)$/i,
  'is not an engine\'s address. Write "ssh://user@host" or "unix:///path/docker.sock".',
);

const swarm = z.strictObject({
  /** The engines of the nodes that run Traefik. Default: `engine`. */
  edges: z.array(engine).default([]),
  /** The engines of other nodes, so that `logs`, `exec` and `limits` reach the replicas on them. */
  nodes: z.array(engine).default([]),
  /** Encrypt the traffic between nodes. */
  encrypted: z.boolean().default(true),
});

export const environmentSchema = z.strictObject({
  /** Starts the name of every container, network and volume. Default: `firsthop-<environment>`. */
  name: matching(
    /^[a-z]([a-z0-9-]{0,22}[a-z0-9])?$/,
    "cannot start a container's name. Use up to 24 lower-case letters, digits and dashes.",
  ).optional(),
  /** The first is the one that links are made with. */
  domain: z.union([domain.transform((one) => [one]), z.array(domain)]).default([]),
  app: app.prefault({}),
  workers: z.record(slug, worker).default({}),
  limits: z.custom<LimitSettings>().default({}),
  /** Per client, at the edge. */
  flood: z
    .strictObject({
      perSecond: whole(1, 1_000_000).default(100),
      /** Default: twice `perSecond`. */
      burst: whole(1, 2_000_000).optional(),
      inFlight: whole(1, 1_000_000).default(250),
      /** Open at once from one address. Default: 100 for each 256 of `edge.memoryMb`. */
      connections: whole(1, 1_000_000).optional(),
    })
    .prefault({}),
  metrics: z
    .strictObject({
      /** Names of containers that may join the network `<name>-metrics`. */
      scrapers: z
        .array(matching(/^[a-z0-9][\w.-]+$/i, 'is not a container\'s name. Write it like "prometheus".'))
        .default([]),
      /** Where each replica's limiter listens, inside its container. */
      port: whole(1024, 65_535).default(9464),
    })
    .prefault({}),

  /** `ssh://user@host` or `unix:///path`. Default: `DOCKER_HOST`, else the current Docker context. */
  engine: engine.optional(),
  /** Run on the Docker Swarm that `engine` is a manager of. The stores stay on that node. */
  swarm: z.union([z.boolean().transform((on) => (on ? swarm.parse({}) : undefined)), swarm]).optional(),
  ssh: z
    .strictObject({ identityFile: filePath.optional(), knownHostsFile: filePath.optional() })
    .prefault({}),
  registries: z
    .array(
      z.strictObject({
        address: matching(
          /^([\w.-]+(:\d+)?|(https:\/\/)?[\w.-]+\.docker\.(io|com)(\/v[12])?\/?|https:\/\/docker\.io\/?)$/,
          'is not a registry. Write it like "ghcr.io".',
        ),
        username: text,
        passwordSecret: secretName,
      }),
    )
    .default([]),
  /** The IPv4 address to publish on. Default: all of them, and loopback for `dev`. */
  address: z.ipv4('is not an IPv4 address. Write it like "0.0.0.0".').optional(),
  ipv6: z.boolean().default(false),
  ports: z.strictObject({ http: port.optional(), https: port.default(443) }).prefault({}),
  /** Default: Let's Encrypt by the HTTP challenge, and none for `dev`. */
  tls: z.union([z.literal(false), tls]).optional(),

  edge: z
    .strictObject({
      image: serviceImage(DEFAULT_IMAGES.traefik, (major) => major === 3, "3"),
      memoryMb: megabytes.default(256),
      /** The longest a client may take to send a whole request. */
      readTimeout: duration("30s"),
      idleTimeout: duration("60s"),
      /** The most that a request's line and headers may take. Default: 18. */
      maxHeaderKb: whole(4, 1024).optional(),
    })
    .prefault({}),
  /** `"external"` takes the secret `VALKEY_URL`, which may name TLS or Sentinel. */
  valkey: z.union([z.literal("external"), valkey]).prefault({}),
  /** `"external"` takes the secret `DATABASE_URL`; `false` is no database. */
  postgres: z.union([z.literal(["external", false]), postgres]).prefault({}),
  /** A static busybox, which gives any app image a health check. */
  toolsImage: image.default(DEFAULT_IMAGES.busybox),

  /** A dotenv file, relative to cdktf.json. */
  secretsFile: filePath.optional(),
  /** One Terraform backend and its settings, as in `{ s3: { bucket, key, region, use_lockfile: true } }`. */
  backend: z.record(z.string(), z.record(z.string(), z.json())).optional(),
  /** Lets a deploy or a destroy remove data volumes. Default: only for `dev`. */
  allowDataLoss: z.boolean().optional(),
  waivers: z
    .array(
      z.strictObject({
        code: z.string(),
        resource: z.string(),
        reason: z.string().trim().min(10, "says too little. Tell reviewers why the risk is acceptable."),
      }),
    )
    .default([]),
});

/** What a user writes for one environment. */
export type Description = z.input<typeof environmentSchema>;
export type ParsedDescription = z.output<typeof environmentSchema>;
export type Build = z.output<typeof build>;
export type Swarm = z.output<typeof swarm>;
export type Tls = z.output<typeof tls>;
export const DEFAULT_TLS: Tls = tls.parse({});
