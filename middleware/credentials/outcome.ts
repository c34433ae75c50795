/** What the answer to a credential request says of the secret in it. */
import type { SignInResult } from "../options.ts";
import type { Account } from "./accounts.ts";
import type { Endpoint } from "./endpoints.ts";

export interface Outcome {
  readonly status: number;
  /** The `code` in Better Auth's error. */
  readonly code?: unknown;
  /** Vouches that the caller has just proved to own this account, whatever the status. */
  readonly account?: Account | undefined;
}

/** Better Auth gives none of these to a wrong secret. A code that is not listed counts as a guess. */
const UNCHECKED_CODES = new Set<unknown>([
  ...["VALIDATION_ERROR", "UNSUPPORTED_MEDIA_TYPE", "EMAIL_PASSWORD_DISABLED"],
  ...["INVALID_EMAIL", "INVALID_PHONE_NUMBER", "INVALID_USERNAME", "USERNAME_TOO_SHORT", "USERNAME_TOO_LONG"],
  ...["PASSWORD_TOO_SHORT", "PASSWORD_TOO_LONG"],
  ...["INVALID_ORIGIN", "MISSING_OR_NULL_ORIGIN", "CROSS_SITE_NAVIGATION_LOGIN_BLOCKED"],
  ...[
    "INVALID_CALLBACK_URL",
    "INVALID_REDIRECT_URL",
    "INVALID_ERROR_CALLBACK_URL",
    "INVALID_NEW_USER_CALLBACK_URL",
  ],
  // The captcha plugin's.
  ...["MISSING_RESPONSE", "VERIFICATION_FAILED", "UNKNOWN_ERROR"],
]);

/** Undefined where the answer tells nothing, as a 500 does. */
export function resultOf(endpoint: Endpoint, { status, code, account }: Outcome): SignInResult | undefined {
  const { proves, successes, custom } = endpoint;
  if (account || (proves && (successes?.includes(status) ?? (status >= 200 && status < 300))))
    return "success";
  // Better Auth has no such endpoint: its plugin is not installed, or the path is spelt oddly.
  if (!custom && (UNCHECKED_CODES.has(code) || (status === 404 && code === undefined))) return "unchecked";
  // 403 is the answer to a foreign origin or an unverified email, neither of which is a wrong guess.
  if (status >= 500 || status === 403 || status === 429) return undefined;
  return status >= 400 || (proves && successes) ? "failure" : undefined;
}

/** Whether `resultOf` would look at the code. */
export function needsCode({ custom, budget }: Endpoint, status: number): boolean {
  return status >= 400 && !custom && budget !== undefined;
}

export function codeIn(body: string): unknown {
  try {
    return JSON.parse(body).code;
  } catch {
    return undefined;
  }
}
