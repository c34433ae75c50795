import type { Redis } from "ioredis";
import type { BrowserSession } from "./credentials/account.ts";
import type { Env } from "./env.ts";
import { LimiterError } from "./errors.ts";
import type { LimiterEvent } from "./events.ts";
import { duration, pathPattern } from "./settings/check.ts";
import type { Duration } from "./settings/duration.ts";
import { describeProblems, expecting, flag, isRecord, objectOf, type Shape } from "./settings/shapes.ts";
import type { LimitSettings, Rule } from "./settings/types.ts";

/** A caller whom the app has verified. A key's own `limit` wins over its plan's. */
export type Identity = (
  | { readonly user: string }
  | { readonly apiKey: string; readonly plan?: string | undefined; readonly limit?: Rule | undefined }
) & {
  /** An organization that the caller is verified to belong to. */
  readonly org?: string | null | undefined;
  /** From `createCallers`. It earns the browser a device cookie. */
  readonly session?: BrowserSession | undefined;
};

export interface LimiterOptions {
  /** Default: `process.env`. */
  readonly env?: Env;
  /** What `RATE_LIMITS` names wins over these. */
  readonly limits?: LimitSettings;
  /** Verifies the request's API key or session. Without it, every caller is counted by address. */
  readonly identify?: (
    request: Request,
  ) => Identity | undefined | null | Promise<Identity | undefined | null>;
  /**
   * The unverified credential that `identify` would look up, if the request has one.
   * Default: its `Authorization`, `X-Api-Key` and `Cookie` headers.
   */
  readonly credentialOf?: (request: Request) => string | undefined | null;
  /** A connection to share, which the limiter leaves open. Default: its own, to `VALKEY_URL`. */
  readonly client?: Redis | undefined;
  /** The longest a request waits for Valkey. Default: `"100ms"`. */
  readonly timeout?: Duration;
  /** The prefix that the whole app is served under, such as `"/shop"`. Default: that of Next.js, or none. */
  readonly basePath?: string;
  /** Where Better Auth is mounted. Default: `"/api/auth"`. */
  readonly authBasePath?: string;
  /** Lets production run with no `VALKEY_URL`, which is sound for a single process only. */
  readonly allowMemoryStore?: boolean;
  /**
   * For a host with no proxy: where there is no `CLIENT_IP_HEADER`, use the socket's address.
   * `true` reads `request.ip`, which srvx and `firsthop/node` set.
   */
  readonly socketAddress?: boolean | ((request: Request) => string | undefined);
  /** Send `RateLimit` and `RateLimit-Policy`, as in draft-ietf-httpapi-ratelimit-headers-08. */
  readonly headers?: boolean;
  /** Epoch milliseconds, for tests. Replaces both the process's clock and Valkey's. */
  readonly clock?: () => number;
  readonly onEvent?: (event: LimiterEvent) => void;
}

const isFunction = (value: unknown) => typeof value === "function";
const callback = expecting("a function", "Pass the function itself.", isFunction);

export const LIMITER_OPTIONS: Record<Exclude<keyof LimiterOptions, "env">, Shape> = {
  limits: () => [], // checked apart, under its own code
  identify: callback,
  credentialOf: callback,
  // Not `expecting`, which would quote a URL and its password.
  client: (value, path) =>
    isRecord(value) && isFunction(value.defineCommand) && !value.isCluster
      ? []
      : [
          {
            path,
            message: "is not an ioredis connection to one server",
            fix: "Pass what connectValkey() returns.",
          },
        ],
  timeout: duration,
  basePath: (value, path) => (value === "" ? [] : pathPattern(value, path)),
  authBasePath: pathPattern,
  allowMemoryStore: flag,
  socketAddress: (value, path) => (isFunction(value) ? [] : flag(value, path)),
  headers: flag,
  clock: callback,
  onEvent: callback,
};

const SIGN_IN_RESULTS = ["success", "failure", "unchecked"] as const;
/** `"unchecked"`: the request was turned away before any secret was looked at. */
export type SignInResult = (typeof SIGN_IN_RESULTS)[number];

export const SIGN_IN_RESULT = expecting("a result", `Pass one of: ${SIGN_IN_RESULTS.join(", ")}.`, (value) =>
  SIGN_IN_RESULTS.some((result) => result === value),
);

export const ACCOUNT_NAMES = expecting(
  "an account",
  "Pass an object with its email, username or phoneNumber.",
  (value) =>
    isRecord(value) &&
    [value.email, value.username, value.phoneNumber].some((name) => name && typeof name === "string"),
);

export function checkOptions(caller: string, options: unknown, fields: Record<string, Shape>): void {
  const env = expecting("an object", "Pass process.env, or leave it out.", isRecord);
  checkArgument(caller, options, objectOf({ env, ...fields }), "options");
}

export function checkArgument(caller: string, value: unknown, shape: Shape, name = "argument"): void {
  const problems = shape(value, "");
  if (problems.length === 0) return;
  const list = describeProblems(name, problems);
  throw new LimiterError(
    "BAD_OPTION",
    `${caller}() cannot use its ${name}:${list}\n`,
    "See docs/limiter.md.",
  );
}
