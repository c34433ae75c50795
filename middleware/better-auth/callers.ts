import type { Identity } from "../options.ts";
import { cookieValues } from "../request/cookies.ts";
import { browserSession } from "./accounts.ts";
import { API_KEY_PLUGIN, type ApiKey, bearerToken, findApiKey, spendApiKey } from "./api-keys.ts";
import { sessionReader } from "./read-session.ts";
import { tokenOwner } from "./tokens.ts";
import type { AuthContext, FoundSession } from "./types.ts";

interface SignedIn {
  user: { id: string };
  session: object;
}

interface Auth<Session extends SignedIn> {
  $context: Promise<unknown>;
  $Infer: { Session: Session };
}

/** Who made a request: a signed-in user, an API key and the user who owns it, or (all absent) nobody known. */
export interface Caller<Session extends SignedIn> {
  readonly user?: Session["user"];
  readonly session?: Session["session"];
  readonly apiKey?: ApiKey & { readonly plan: string | undefined };
  /** The ID of the organization that owns the key, or of the session's active one if the user is a member now. */
  readonly org?: string;
}

export interface CallerOptions<Session extends SignedIn> {
  /** Default: `x-api-key`. A key may also come as `Authorization: Bearer`. */
  readonly apiKeyHeader?: string;
  /** Names the entry of `limits.plans` for a key. Take it from something that the key's owner cannot edit. */
  readonly plan?: (key: { apiKey: ApiKey; user?: Session["user"] }) => Plan | Promise<Plan>;
}

type Plan = string | null | undefined;

export interface Callers<Session extends SignedIn> {
  /** The limiter's `identify` option. */
  identify(request: Request): Promise<Identity | undefined>;
  /** The limiter's `credentialOf` option. Without it, any cookie at all would count as a failed look-up. */
  credentialOf(request: Request): string | undefined;
  /**
   * For the app's handlers. Reuses the limiter's look-up, so it says who called when the request arrived.
   * An API key must also pass its validator, and spends one of its `remaining` for each request.
   */
  of(request: Request): Promise<Caller<Session>>;
}

interface Found<Session extends SignedIn> {
  readonly caller: Caller<Session>;
  /** For an API key: whether the plugin accepts it. */
  readonly use?: () => Promise<boolean>;
  accepted?: Promise<Caller<Session>>;
}

// Under AsyncLocalStorage every promise has a cost, so requests with no credential share these.
const NOBODY = Promise.resolve(Object.freeze({}));
const NO_IDENTITY = Promise.resolve(undefined);

function identityOf(request: Request, caller: Caller<SignedIn>): Identity | undefined {
  const { apiKey, user, org } = caller;
  const inOrg = org ? { org } : {};
  if (apiKey) return { apiKey: apiKey.id, plan: apiKey.plan, ...inOrg };
  return user && { user: user.id, session: browserSession(request, caller as FoundSession), ...inOrg };
}

/** A session goes on naming an organization after its user has been removed from it. */
async function withOrg<Found extends SignedIn>(
  context: AuthContext,
  signedIn: Found | null | undefined,
): Promise<(Found & { org?: string }) | Record<string, never>> {
  const { activeOrganizationId: org } = (signedIn?.session ?? {}) as { activeOrganizationId?: string | null };
  if (!signedIn || !org || !context.hasPlugin("organization")) return signedIn ?? {};
  const where = [
    { field: "organizationId", value: org },
    { field: "userId", value: signedIn.user.id },
  ];
  return (await context.adapter.findOne({ model: "member", where })) ? { ...signedIn, org } : signedIn;
}

/**
 * Verifies a request's API key, else its session, once. A JWT or an OAuth token is counted as its user's, and is no caller.
 *
 * @example
 * const limiter: Limiter = createLimiter({
 *   identify: (request) => callers.identify(request),
 *   credentialOf: (request) => callers.credentialOf(request),
 * });
 * const callers = createCallers(auth, { plan: ({ user }) => user?.plan });
 * const { user } = await callers.of(request); // in a handler
 */
export function createCallers<Session extends SignedIn>(
  auth: Auth<Session>,
  { apiKeyHeader = "x-api-key", plan }: CallerOptions<NoInfer<Session>> = {},
): Callers<Session> {
  const lookUps = new WeakMap<Request, Promise<Found<Session>>>();
  let sessionCookie: string | undefined;
  const loaded = (auth.$context as Promise<AuthContext>).then((context) => {
    sessionCookie = context.authCookies.sessionToken.name;
    return { context, sessions: sessionReader(context) };
  });

  async function lookUp(request: Request): Promise<Found<Session>> {
    const { headers } = request;
    const { context, sessions } = await loaded;
    const takesKeys = context.hasPlugin(API_KEY_PLUGIN);
    const authorization = headers.get("authorization");
    const token = takesKeys && bearerToken(authorization);
    const presented = takesKeys && headers.get(apiKeyHeader);
    // A bad key does not fall back to the cookie, or a session would pay for any number of guesses.
    if (presented && !bearerToken(presented))
      return (await withKey(context, request, presented)) ?? { caller: {} };
    // A bearer token may also be a session's, or be meant for something else.
    const keyHolder = token && (await withKey(context, request, token));
    if (keyHolder) return keyHolder;
    if (authorization !== null)
      return { caller: await withOrg(context, await sessions.throughPlugins(headers)) };
    return {
      caller: headers.has("cookie") ? await withOrg(context, await sessions.fromCookie(headers)) : {},
    };
  }

  async function withKey(
    context: AuthContext,
    request: Request,
    key: string,
  ): Promise<Found<Session> | undefined> {
    const found = await findApiKey(context, key);
    if (!found) return undefined;
    const { row, ...owned } = found;
    const apiKey = { ...owned.apiKey, plan: (await plan?.(owned)) ?? undefined };
    return {
      caller: owned.user ? { user: owned.user, apiKey } : { apiKey, org: apiKey.referenceId },
      use: () => spendApiKey(context, request, key, row),
    };
  }

  /** Undefined for a request with no credential. */
  function find(request: Request): Promise<Found<Session>> | undefined {
    const { headers } = request;
    if (!headers.has("cookie") && !headers.has(apiKeyHeader) && !headers.has("authorization"))
      return undefined;
    const found = lookUps.get(request) ?? lookUp(request);
    lookUps.set(request, found);
    return found;
  }

  function accept(found: Found<Session>): Caller<Session> | Promise<Caller<Session>> {
    found.accepted ??= found.use?.().then((isValid) => (isValid ? found.caller : {}));
    return found.accepted ?? found.caller;
  }

  async function identityByToken({ headers }: Request): Promise<Identity | undefined> {
    const token = !headers.has(apiKeyHeader) && bearerToken(headers.get("authorization"));
    const user = token && (await tokenOwner((await loaded).context, token));
    return user ? { user } : undefined;
  }

  return {
    of: (request) => find(request)?.then(accept) ?? NOBODY,
    credentialOf(request) {
      const cookies = cookieValues(request, (name) => name === sessionCookie || name.endsWith(".two_factor"));
      const headers = [apiKeyHeader, "authorization"].map((name) => request.headers.get(name) ?? "");
      return [...headers, ...cookies].join("\n").trim() || undefined;
    },
    identify: (request) =>
      find(request)?.then(({ caller }) => identityOf(request, caller) ?? identityByToken(request)) ??
      NO_IDENTITY,
  };
}
