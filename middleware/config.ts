import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { type Env, isProduction, readEnv } from "./env.ts";
import { LimiterError } from "./errors.ts";
import type { Reporter } from "./events.ts";
import type { Observer } from "./observer.ts";
import type { LimiterOptions } from "./options.ts";
import { processWide } from "./process-wide.ts";
import { assertLimits } from "./settings/check.ts";
import { resolveLimits } from "./settings/defaults.ts";
import { decodeRateLimits } from "./settings/encoding.ts";
import type { Limits } from "./settings/types.ts";
import { type KeyedHash, keyedHash } from "./signing.ts";

export type { KeyedHash } from "./signing.ts";

const SHORTEST_SECRET = 16;

/** Options and environment, checked and merged. */
export interface Config {
  readonly env: Env;
  readonly limits: Limits;
  readonly hash: KeyedHash;
  /** With no trailing slash: empty when auth is mounted at the root. */
  readonly authBasePath: string;
  readonly now: () => number;
  /** Absent where nobody collects metrics. */
  readonly observer?: Observer | undefined;
}

export function readConfig(options: LimiterOptions, report: Reporter): Config {
  const env = options.env ?? process.env;
  const limits = readLimits(options, env, report);
  const valkey = readEnv(env, "VALKEY_URL") ?? (options.client && `${options.client.options.password}`);
  if (valkey === undefined && isProduction(env) && !options.allowMemoryStore) {
    throw new LimiterError(
      "NO_VALKEY",
      "VALKEY_URL is not set, so each process would count alone and forget on restart.",
      "Set it, or pass allowMemoryStore: true if this is the only process.",
    );
  }
  const { clock } = options;
  return {
    env,
    limits,
    hash: keyedHash(readSecret(env, valkey, report)),
    authBasePath: (options.authBasePath ?? "/api/auth").trim().replace(/\/+\*?$/, ""),
    now: clock ? () => Math.floor(clock()) : () => Date.now(),
  };
}

function readLimits({ limits: inCode = {} }: LimiterOptions, env: Env, report: Reporter): Limits {
  assertLimits(inCode, "BAD_LIMITS", "limits");
  const encoded = readEnv(env, "RATE_LIMITS");
  const inForce = resolveLimits(inCode, encoded === undefined ? {} : decodeRateLimits(encoded));
  const ifCodeWon = resolveLimits(inForce, inCode);
  const names = (Object.keys(inCode) as (keyof Limits)[]).filter(
    (name) => !isDeepStrictEqual(inForce[name], ifCodeWon[name]),
  );
  if (names.length > 0) report({ type: "settings-overridden", names });
  return inForce;
}

function readSecret(env: Env, valkey: string | undefined, report: Reporter): string {
  const secret = readEnv(env, "RATE_LIMIT_SECRET");
  if (isProduction(env) && (secret?.length ?? 0) < SHORTEST_SECRET) {
    throw new LimiterError(
      "NO_SECRET",
      `RATE_LIMIT_SECRET is ${secret ? `shorter than ${SHORTEST_SECRET} characters` : "not set"}; it keys hashes and device cookies.`,
      "Set it to the output of `openssl rand -base64 32`, the same on every replica.",
    );
  }
  if (secret !== undefined) return secret;
  if (valkey !== undefined) {
    // Replicas must hash alike, and the connection's password is the one secret they are sure to share.
    report({ type: "no-secret" });
    return `firsthop:${valkey}`;
  }
  return processWide("process-secret", () => randomBytes(32).toString("base64url"));
}
