/** What the team runs: its app, workers and accessories. */

import { z } from "zod";
import { assetFolders } from "../assets/settings.ts";
import { publicReference, reference } from "./references.ts";
import {
  capabilities,
  command,
  containerPath,
  cpus,
  dottedName,
  duration,
  envName,
  filePath,
  image,
  megabytes,
  port,
  type Section,
  secretName,
  section,
  slug,
  text,
  urlPath,
  user,
  variableName,
  whole,
} from "./values.ts";

export class ReferenceSettings {
  /** [A value that firsthop knows](volumes.md#references), such as `"url"` or `"postgres.password"`. */
  from = reference;
}

export class PublicReferenceSettings {
  /** [A value that firsthop knows](volumes.md#references) and that is no secret, such as `"url"`. */
  from = publicReference;
}

const value = z.union([text, section(ReferenceSettings)]).optional();
export const variables = z.record(envName, value).default({});
const volumes = z.record(slug, containerPath).default({});

export class BuildSettings {
  /** The folder to build. */
  context = filePath;
  /** Relative to the context. It may be outside it. @default "Dockerfile" */
  dockerfile = filePath.default("Dockerfile");
  /** The stage to build. @default the last */
  target = text.optional();
  /** Build arguments. They stay in the image's history, so never secrets. @default none */
  args = z.record(variableName, z.union([text, section(PublicReferenceSettings)]).optional()).default({});
  /** Names of secrets for `RUN --mount=type=secret,id=NAME`. The app does not get them. @default none */
  secrets = z.array(secretName).default([]);
  /** How much build cache the host keeps. What the last build used stays even past this. @default 1024 */
  cacheMb = whole(1, 1_048_576).default(1024);
  /** The most that [a step of a build on the host](deploy.md#where-the-image-is-built) may take. @default what the host has available, less 128 */
  memoryMb = megabytes.optional();
}

export class AppSettings {
  /** The pinned image to run. Give this or `build`. @default none */
  image = image.optional();
  /** [Build the image on the engine](deploy.md#where-the-image-is-built) instead. @default none */
  build = section(BuildSettings).optional();
  /** [Take `image` from this machine's Docker, or build there](deploy.md#where-the-image-is-built), and send it to the host. @default false */
  send = z.boolean().default(false);
  /** Replaces the image's `ENTRYPOINT`, and with it the image's command, wherever the image runs. @default the image's */
  entrypoint = command.optional();
  /** What a replica runs. @default the image's */
  command = command.optional();
  /** A command that [runs once per release](deploy.md#what-a-release-does), before the new replicas start. @default none */
  migrate = command.optional();
  /** Where the app listens. It is never published. @default 3000 */
  port = port.default(3000);
  /** Must answer 2xx, not a redirect, and should even while a store is down. @default "/healthz" */
  healthPath = urlPath.default("/healthz");
  /** How many containers serve, up to 32. @default 1 */
  replicas = whole(1, 32).default(1);
  /** Whether the image runs [firsthop's limiter](limiter.md). If not, only `flood` limits requests. @default true */
  limiter = z.boolean().default(true);
  /** Plain variables, which show in reviews, and references. @default none */
  env = variables;
  /** Names of variables that come from [secrets](secrets.md#secrets). @default none */
  secrets = z.array(secretName).default([]);
  /** Give the app `NAME_FILE` in place of `NAME` for each secret. @default false */
  secretsAsFiles = z.boolean().default(false);
  /** [Folders that are kept](volumes.md), by name, as in `{ uploads: "/data" }`. @default none */
  volumes = volumes;
  /** [Hashed files that stay served after a release](deploy.md#open-tabs), as in `{ "/_next/static": "/app/.next/static" }`. @default none */
  assets = assetFolders;
  /** [Stop the serving release first](volumes.md#an-app-that-locks-its-files), at the cost of a gap. @default false */
  stopFirst = z.boolean().default(false);
  /** The user and group that the app runs as. @default "1000:1000" */
  user = user;
  /** Linux capabilities that it keeps, such as `CHOWN` and `SETUID`. @default none */
  capabilities = capabilities;
  /** Per replica, with no swap. @default 512 */
  memoryMb = megabytes.default(512);
  /** How many processors' time a replica may take, such as 0.5. @default no limit */
  cpus = cpus;
  /** A read-only root file system. @default true */
  readOnly = z.boolean().default(true);
  /** Folders besides `/tmp` to write to. They are in memory, and start empty. @default none */
  writable = z.array(containerPath).default([]);
  /** The most that each of `writable` holds. It counts towards `memoryMb`. @default no limit */
  writableMb = whole(1, 1_048_576).optional();
  /** Whether the app and its workers can reach the internet. @default true */
  outbound = z.boolean().default(true);
  /** For a new replica to become healthy. @default "60s" */
  startTimeout = duration("60s");
  /** The longest that a new release's errors are [watched](deploy.md#a-release-judges-itself), or `false` for not at all. @default "1m" */
  watch = z.union([z.literal(false), duration("1m")]).prefault("1m");
  /** For `migrate` to end. @default "10m" */
  migrateTimeout = duration("10m");
  /** For a statement of `migrate` to [wait for a lock](postgres.md#migrations) while queries queue behind it. @default "2s" */
  migrateLockTimeout = duration("2s");
  /** For the old release to finish its requests. Then what is still open, such as a WebSocket, is closed. @default "3m" */
  drainTimeout = duration("3m");
  /** From SIGTERM to SIGKILL. @default "10s" */
  stopTimeout = duration("10s");
}

export class WorkerSettings {
  /** What it runs, in the app's image. */
  command = command;
  /** How many containers run it, up to 32. @default 1 */
  replicas = whole(1, 32).default(1);
  /** Per replica, with no swap. @default 256 */
  memoryMb = megabytes.default(256);
  /** How many processors' time a replica may take, such as 0.5. @default no limit */
  cpus = cpus;
  /** Passes while the worker is well. Needed with an outside Valkey. @default it can reach Valkey */
  healthCommand = command.optional();
}

export class AccessorySettings {
  /** The pinned image to run. */
  image = image;
  /** Replaces the image's `ENTRYPOINT`, and with it the image's command. @default the image's */
  entrypoint = command.optional();
  /** What it runs. @default the image's */
  command = command.optional();
  /** Where it listens. The app reaches it as `<name>:<port>`. It is never published. @default none */
  port = port.optional();
  /** Answers 2xx on `port` while it is well. @default port accepts connections */
  healthPath = urlPath.optional();
  /** Passes while it is well. Give this or `healthPath`. @default none */
  healthCommand = command.optional();
  /** Plain variables, and references. It gets no others. @default none */
  env = z.record(dottedName, value).default({});
  /** Names of variables that come from [secrets](secrets.md#secrets). It gets no others. @default none */
  secrets = z.array(secretName).default([]);
  /** [Folders that are kept](volumes.md), by name, as in `{ index: "/data" }`. @default none */
  volumes = volumes;
  /** [How its volumes are copied](backups.md#volumes): `"pause"`, `"live"`, or `false` for not at all. @default "pause" */
  backup = z.literal(["pause", "live", false]).default("pause");
  /** The user and group that it runs as. @default "1000:1000" */
  user = user;
  /** Linux capabilities that it keeps, such as `CHOWN` and `SETUID`. @default none */
  capabilities = capabilities;
  /** A read-only root file system. @default true */
  readOnly = z.boolean().default(true);
  /** Folders besides `/tmp` to write to. They are in memory, and start empty. @default none */
  writable = z.array(containerPath).default([]);
  /** Whether it can reach the internet. @default false */
  outbound = z.boolean().default(false);
  /** Whether it can reach Valkey and Postgres. @default only if env refers to one */
  stores = z.boolean().optional();
  /** With no swap. @default 512 */
  memoryMb = megabytes.default(512);
  /** How many processors' time it may take, such as 0.5. @default no limit */
  cpus = cpus;
  /** For it to become healthy. @default "2m" */
  startTimeout = duration("2m");
  /** From its stop signal to SIGKILL. @default "30s" */
  stopTimeout = duration("30s");
}

export const appOrNone = z.union([z.literal(false), section(AppSettings)]).prefault({});

export type App = z.output<Section<AppSettings>>;
export type Build = z.output<Section<BuildSettings>>;
export type Accessory = z.output<Section<AccessorySettings>>;
export type Variables = Accessory["env"];
