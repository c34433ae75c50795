/** What the answer to a credential request says of the secret in it. */
import type { SignInResult } from "../options.ts";
import { isRecord } from "../settings/shapes.ts";
import type { Account } from "./account.ts";
import type { Endpoint } from "./endpoints.ts";

export interface Outcome {
  readonly status: number;
  /** The `code` in Better Auth's error. */
  readonly code?: unknown;
  /** What a 2xx says on a route with `signIn: true`, where that is not success. */
  readonly says?: "failure" | "nothing" | undefined;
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
export function resultOf(
  endpoint: Endpoint,
  { status, code, account, says }: Outcome,
): SignInResult | undefined {
  if (says) return says === "failure" ? says : undefined;
  const { proves, successes, custom } = endpoint;
  if (account || (proves && (successes?.includes(status) ?? (status >= 200 && status < 300))))
    return "success";
  // Better Auth has no such endpoint: its plugin is not installed, or the path is spelt oddly.
  if (!custom && (UNCHECKED_CODES.has(code) || (status === 404 && code === undefined))) return "unchecked";
  // 403 is the answer to a foreign origin or an unverified email, neither of which is a wrong guess.
  if (status >= 500 || status === 403 || status === 429) return undefined;
  return status >= 400 || (proves && successes) ? "failure" : undefined;
}

export interface Answer {
  readonly status: number;
  /** Its `Content-Type`, or "". */
  readonly type: string;
  readonly setsCookie: boolean;
  /** Where `needsBody` asks for it, and it can be had. */
  readonly body?: string | undefined;
}

const hasCode = ({ custom, budget }: Endpoint, status: number) =>
  status >= 400 && !custom && budget !== undefined;

/** The app has not said which statuses mean success. */
const mayBeSuccess = ({ custom, locks, successes }: Endpoint, status: number) =>
  Boolean(custom && locks && !successes) && status >= 200 && status < 300;

export function needsBody(endpoint: Endpoint, status: number): boolean {
  return hasCode(endpoint, status) || mayBeSuccess(endpoint, status);
}

export function outcomeOf(endpoint: Endpoint, { status, type, setsCookie, body }: Answer): Outcome {
  const json = fieldsIn(body);
  if (!mayBeSuccess(endpoint, status)) return { status, code: json.code };
  const errors = [json.error, json.errors].flat();
  if (errors.some(Boolean) || json.ok === false || json.success === false || json.type === "failure")
    return { status, says: "failure" };
  // A page may be the form again, with "Wrong password" and a cookie against forgery.
  const isPage = /^text\//i.test(type) && !(setsCookie && /^text\/plain/i.test(type));
  return { status, says: isPage ? "nothing" : undefined };
}

function fieldsIn(body = ""): Record<string, unknown> {
  try {
    const parsed: unknown = JSON.parse(body);
    return isRecord(parsed) ? parsed : {};
  } catch {
    return {};
  }
}
