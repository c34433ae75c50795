import {
  POSTGRES,
  POSTGRES_HEALTH_COMMAND,
  postgresArguments,
  postgresEnv,
  postgresSharedMemoryMb,
} from "../../postgres/config.ts";
import { POSTGRES_START_SCRIPT } from "../../postgres/start-script.ts";
import { VALKEY, valkeyConfig, valkeyContainerMemoryMb } from "../../valkey/config.ts";
import { VALKEY_CONFIG_VARIABLE, VALKEY_START_SCRIPT, valkeyCli } from "../../valkey/scripts.ts";
import type { Environment } from "../description/environment.ts";
import { imageVersion } from "../description/images.ts";
import { secret } from "../secrets/names.ts";
import { expression } from "../terraform/templates.ts";
import type { Workload } from "./workload.ts";

/** Time to load an AOF or replay a log at start, and to flush at stop. */
const STORE = {
  networks: ["data"],
  readOnly: true,
  startTimeoutMs: 300_000,
  stopTimeoutMs: 60_000,
  init: false,
} as const;

export const VALKEY_HOST = "valkey";
const POSTGRES_HOST = "postgres";

export function valkeyWorkload({ maxMemoryMb }: Extract<Environment["valkey"], object>): Workload {
  const passwordSha256 = expression(`sha256(${secret("VALKEY_PASSWORD")})`);
  return {
    ...STORE,
    role: "valkey",
    alias: VALKEY_HOST,
    user: VALKEY.user,
    entrypoint: ["sh", "-c"],
    command: [VALKEY_START_SCRIPT],
    env: { [VALKEY_CONFIG_VARIABLE]: valkeyConfig({ maxMemoryMb, passwordSha256 }) },
    mounts: [{ volume: "valkey", target: VALKEY.dataDirectory }],
    memoryMb: valkeyContainerMemoryMb(maxMemoryMb),
    healthCommand: valkeyCli("ping"),
  };
}

export function postgresWorkload(postgres: Extract<Environment["postgres"], object>): Workload {
  const settings = {
    ...postgres,
    major: imageVersion(postgres.image)[0] as number,
    passwordBase64: expression(`base64encode(${secret("POSTGRES_PASSWORD")})`),
  };
  return {
    ...STORE,
    role: "postgres",
    alias: POSTGRES_HOST,
    user: POSTGRES.user,
    entrypoint: ["sh", "-c"],
    command: [POSTGRES_START_SCRIPT, "postgres", ...postgresArguments(settings)],
    env: postgresEnv(settings),
    mounts: [{ volume: "postgres", target: POSTGRES.volumeDirectory }],
    memoryMb: postgres.memoryMb,
    sharedMemoryMb: postgresSharedMemoryMb(postgres.memoryMb),
    healthCommand: POSTGRES_HEALTH_COMMAND,
    // SIGTERM would wait for every client to leave.
    stopSignal: "SIGINT",
  };
}

export function valkeyUrl({ valkey }: Environment): string {
  if (valkey === "external") return expression(secret("VALKEY_URL"));
  return `redis://${VALKEY.appUser}:${inUrl("VALKEY_PASSWORD")}@${VALKEY_HOST}:${VALKEY.port}`;
}

export function databaseUrl({ postgres }: Environment): string | undefined {
  if (postgres === false) return undefined;
  if (postgres === "external") return expression(secret("DATABASE_URL"));
  const { role, port, database } = POSTGRES;
  return `postgres://${role}:${inUrl("POSTGRES_PASSWORD")}@${POSTGRES_HOST}:${port}/${database}`;
}

/** Terraform's urlencode is for query strings, where a space becomes a plus. */
function inUrl(name: string): string {
  return expression(`replace(urlencode(${secret(name)}), "+", "%20")`);
}
