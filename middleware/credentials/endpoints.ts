import { pathMatcher } from "../request/path.ts";
import type { ENDPOINT_RULES } from "../settings/defaults.ts";
import type { RouteRule } from "../settings/types.ts";

export interface Endpoint {
  /** Under the auth base path. */
  readonly path: string;
  readonly method: "GET" | "POST";
  /** The body field that names the account. */
  readonly field?: string;
  /** The account is found from the session or two-factor cookie, or from a token. */
  readonly lookUp?: "cookie" | "token";
  /** The budget of `credentialAccount` that is charged. */
  readonly budget?: "signIn" | "recovery" | "invitation";
  /** Applies in place of `credentialIp` and `mailIp`. */
  readonly rule?: keyof typeof ENDPOINT_RULES;
  /** Only the right secret gets a 2xx. That earns a device cookie, if the account's names are known. */
  readonly proves?: boolean;
  /** The statuses that show this, in place of 2xx. */
  readonly successes?: readonly number[] | undefined;
  /** A success replaces the account's password. */
  readonly resets?: boolean;
  /** Failures count towards lockout. */
  readonly locks?: boolean;
  readonly mail?: boolean;
  /** One of the app's own routes, whose way of parsing a body is unknown. */
  readonly custom?: boolean;
  /** Its route is a shadow, so none of the rules that come with it may refuse. */
  readonly shadow?: boolean;
}

type Traits = Omit<Endpoint, "path" | "method">;

const post = (traits: Traits, ...paths: string[]) =>
  paths.map((path): Endpoint => ({ path, method: "POST", ...traits }));
const get = (...paths: string[]) => paths.map((path): Endpoint => ({ path, method: "GET" }));

const signIn = { budget: "signIn", proves: true, locks: true } as const;
const sendsCode = { budget: "recovery", mail: true } as const;
const takesCode = { budget: "recovery", proves: true } as const;

/** Every Better Auth endpoint that takes a guessable secret or sends mail. The first match wins. */
export const CREDENTIAL_ENDPOINTS: readonly Endpoint[] = [
  ...post({ field: "email", ...signIn }, "/sign-in/email", "/sign-in/email-otp"),
  ...post({ field: "username", ...signIn }, "/sign-in/username"),
  ...post({ field: "phoneNumber", ...signIn }, "/sign-in/phone-number"),
  // These can answer 200 to a stranger, so they prove nothing.
  ...post({ field: "email", budget: "signIn" }, "/sign-up/email", "/sign-in/sso"),
  ...post({ rule: "usernameChecks" }, "/is-username-available"),
  ...post({ field: "email", budget: "invitation", rule: "invitations" }, "/organization/invite-member"),

  ...post(
    { field: "email", ...sendsCode },
    "/request-password-reset",
    "/forget-password",
    "/forget-password/email-otp",
    "/send-verification-email",
    "/sign-in/magic-link",
    "/email-otp/send-verification-otp",
    "/email-otp/request-password-reset",
  ),
  ...post({ field: "newEmail", ...sendsCode }, "/change-email", "/email-otp/request-email-change"),
  ...post(
    { field: "phoneNumber", ...sendsCode },
    "/phone-number/send-otp",
    "/phone-number/request-password-reset",
  ),
  ...post({ field: "email", ...takesCode }, "/email-otp/verify-email"),
  ...post({ field: "email", ...takesCode, resets: true }, "/email-otp/reset-password"),
  ...post({ field: "email", budget: "recovery" }, "/email-otp/check-verification-otp"),
  ...post({ field: "newEmail", budget: "recovery" }, "/email-otp/change-email"),
  ...post({ field: "phoneNumber", ...takesCode }, "/phone-number/verify"),
  ...post({ field: "phoneNumber", ...takesCode, resets: true }, "/phone-number/reset-password"),
  // Not charged to the account: a stranger who used up its recovery budget could stop the owner's link.
  ...post({ lookUp: "token", proves: true }, "/reset-password"),

  ...post({ lookUp: "cookie", budget: "signIn", mail: true }, "/two-factor/send-otp", "/delete-user"),
  ...post(
    { lookUp: "cookie", budget: "signIn", proves: true },
    "/two-factor/verify-totp",
    "/two-factor/verify-otp",
    "/two-factor/verify-backup-code",
  ),
  ...post(
    { lookUp: "cookie", budget: "signIn" },
    "/verify-password",
    "/change-password",
    "/two-factor/*",
    "/device/approve",
    "/device/deny",
  ),

  ...post({ proves: true }, "/passkey/verify-authentication"),
  ...post({}, "/one-time-token/verify", "/siwe/verify", "/sign-in/*", "/sign-up/*"),
  ...get("/verify-email", "/reset-password/:token", "/magic-link/verify", "/delete-user/callback", "/device"),
];

const matchers = CREDENTIAL_ENDPOINTS.map((endpoint) => ({ endpoint, matches: pathMatcher(endpoint.path) }));

/** A CORS preflight carries no credential, and must not use up the attempt that follows it. */
export function findEndpoint(method: string, path: string): Endpoint | undefined {
  if (method === "OPTIONS") return undefined;
  const listedAs = method === "GET" || method === "HEAD" ? "GET" : "POST";
  return matchers.find(({ endpoint, matches }) => endpoint.method === listedAs && matches(path))?.endpoint;
}

export function routeEndpoint(route: RouteRule): Endpoint | undefined {
  if (route.account === undefined) return undefined;
  const traits = route.signIn ? signIn : ({ budget: route.mail ? "recovery" : "signIn" } as const);
  const successes = typeof route.signIn === "object" ? route.signIn.success : undefined;
  const { path, account: field, shadow } = route;
  return { path, method: "POST", field, custom: true, shadow, successes, ...traits };
}
