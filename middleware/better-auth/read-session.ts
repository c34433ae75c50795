import type { User } from "better-auth";
import { createAuthEndpoint, getEndpoints } from "better-auth/api";
import { API_KEY_PLUGIN, bearerToken, findApiKey } from "./api-keys.ts";
import type { AuthContext, FoundSession } from "./types.ts";

const isLive = (record: { expiresAt: Date }) => record.expiresAt.getTime() > Date.now();

/**
 * Better Auth's `getSession` without its side effects. That one extends or deletes the session and
 * sets cookies, which would fight with the cookies of the handler that is about to run.
 */
const readSession = createAuthEndpoint("/get-session", { method: "GET" }, async (call) => {
  const { authCookies, secret, internalAdapter } = call.context;
  const token = await call.getSignedCookie(authCookies.sessionToken.name, secret);
  const found = token ? await internalAdapter.findSession(token) : null;
  return found && isLive(found.session) ? found : null;
});

/** The user who has given a password and still owes a second factor. */
const readChallenge = createAuthEndpoint("/get-session", { method: "GET" }, async (call) => {
  const { createAuthCookie, secret, internalAdapter } = call.context;
  const identifier = await call.getSignedCookie(createAuthCookie("two_factor").name, secret);
  const challenge = identifier ? await internalAdapter.findVerificationValue(identifier) : null;
  return challenge && isLive(challenge) ? challenge.value : null;
});

/** All but the API-key plugin's, which under `enableSessionForAPIKeys` would spend one of the key's uses. */
function withPluginHooks(context: AuthContext) {
  const plugins = context.options.plugins?.filter(({ id }) => id !== API_KEY_PLUGIN);
  const withoutKeys = { ...context, options: { ...context.options, plugins } };
  return getEndpoints(withoutKeys, { plugins: [{ id: "firsthop", endpoints: { readSession } }] }).api;
}

/** Reads cookies with Better Auth's own code, so that both always find the same user. */
export function sessionReader(context: AuthContext) {
  // Made on first use, as Better Auth goes on filling in its context after the plugins' `init`.
  let api: ReturnType<typeof withPluginHooks> | undefined;
  return {
    /** The owner of the key that Better Auth will take in place of a session, if it takes any. */
    async ofApiKey(headers: Headers): Promise<User | undefined> {
      const hooks = context.options.plugins?.find(({ id }) => id === API_KEY_PLUGIN)?.hooks?.before ?? [];
      if (!hooks.some(({ matcher }) => matcher({ headers, context } as Parameters<typeof matcher>[0])))
        return undefined;
      const presented = headers.get("x-api-key") ?? bearerToken(headers.get("authorization"));
      const owner = presented && (await findApiKey(context, presented))?.user;
      // The limiter then charges its budget for unknown accounts, and not that of a cookie sent along.
      if (!owner) throw new Error("Better Auth may act on an API key whose owner is not known.");
      return owner;
    },
    fromCookie: (headers: Headers): Promise<FoundSession | null> => readSession({ headers, context }),
    /** Slower: also runs the hooks through which plugins such as `bearer` supply a session. */
    throughPlugins(headers: Headers): Promise<FoundSession | null> {
      api ??= withPluginHooks(context);
      return api.readSession({ headers });
    },
    challengedUser: (headers: Headers): Promise<string | null> => readChallenge({ headers, context }),
  };
}
