import { createAuthEndpoint, getEndpoints } from "better-auth/api";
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

/** Reads cookies with Better Auth's own code, so that both always find the same user. */
export function sessionReader(context: AuthContext) {
  const { api } = getEndpoints(context, { plugins: [{ id: "firsthop", endpoints: { readSession } }] });
  return {
    fromCookie: (headers: Headers): Promise<FoundSession | null> => readSession({ headers, context }),
    /** Slower: also runs the hooks through which plugins such as `bearer` supply a session. */
    throughPlugins: (headers: Headers): Promise<FoundSession | null> => api.readSession({ headers }),
    challengedUser: (headers: Headers): Promise<string | null> => readChallenge({ headers, context }),
  };
}
