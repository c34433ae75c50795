/** The contract between the stacks, which write an app's environment, and the limiter, which reads it. */
import { readFileSync } from "node:fs";
import { LimiterError } from "./errors.ts";

export { checkLimits, type LimitProblem } from "./settings/check.ts";
export { DEFAULT_LIMITS } from "./settings/defaults.ts";
export { type Duration, parseDuration } from "./settings/duration.ts";
export { decodeRateLimits, encodeRateLimits } from "./settings/encoding.ts";
export type { LimitSettings } from "./settings/types.ts";

export const GENERATED_ENV = [
  "CLIENT_IP_HEADER",
  "EDGE_SECRET",
  "FIRSTHOP_HEALTH_PASS",
  "VALKEY_URL",
  "DATABASE_URL",
  "RATE_LIMITS",
  "RATE_LIMIT_SECRET",
  "RATE_LIMIT_METRICS_PORT",
  "BETTER_AUTH_URL",
  "BETTER_AUTH_SECRET",
  "PORT",
] as const;

export type GeneratedEnvName = (typeof GENERATED_ENV)[number];
export type Env = Readonly<Record<string, string | undefined>>;

/** Where `EDGE_SECRET` is set, the client's address is believed only if this header carries it. */
export const EDGE_SECRET_HEADER = "X-Firsthop-Edge";

/** Carries `FIRSTHOP_HEALTH_PASS`, which is the health path, a space and a secret. */
export const HEALTH_PASS_HEADER = "X-Firsthop-Health";
/** What the watchdog asks for when the health path is silent. */
export const ALIVE_PATH = "/.firsthop/alive";

/** Reads `NAME`, or the file that `NAME_FILE` names. An empty variable counts as unset. */
export function readEnv(env: Env, name: GeneratedEnvName): string | undefined {
  const value = tidy(env[name]);
  const path = tidy(env[`${name}_FILE`]);
  if (path === undefined) return value;
  if (value !== undefined) {
    throw new LimiterError("ENV_CONFLICT", `${name} and ${name}_FILE are both set.`, "Unset one of them.");
  }
  const content = tidy(readEnvFile(name, path));
  if (content === undefined) {
    throw new LimiterError("ENV_FILE", `${name}_FILE names ${path}, which is empty.`, "Put the value in it.");
  }
  return content;
}

export function isProduction(env: Env): boolean {
  return tidy(env.NODE_ENV)?.toLowerCase() === "production";
}

function readEnvFile(name: string, path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw new LimiterError(
      "ENV_FILE",
      `${name}_FILE names ${path}, which cannot be read (${(error as NodeJS.ErrnoException).code}).`,
      "Check the path, and that the app's user may read it.",
    );
  }
}

/** Env files leave line ends, a BOM (which `trim` removes) and quotes on their values. */
function tidy(value: string | undefined): string | undefined {
  const trimmed = value?.trim();
  return trimmed?.replace(/^(["'])(.*)\1$/s, "$2").trim() || undefined;
}
