import type { Account, AccountResolver, BrowserSession } from "../bridge.ts";
import { sessionReader } from "./read-session.ts";
import type { AuthContext, FoundSession } from "./types.ts";

export function accountOf({ id, email, username, phoneNumber }: Account & { id: string }): Account {
  return { user: id, email, username, phoneNumber };
}

/** Undefined for a session that came in no cookie, and for an administrator who is impersonating the user. */
export function browserSession(
  { headers }: Request,
  { session, user }: FoundSession,
): BrowserSession | undefined {
  const { id, token, createdAt, impersonatedBy } = session;
  if (impersonatedBy || !headers.get("cookie")?.includes(token)) return undefined;
  return { id, createdAt: new Date(createdAt), account: accountOf(user) };
}

/** Finds the account that Better Auth will act on when a request's body does not name one. */
export function accountResolver(context: AuthContext): AccountResolver {
  const sessions = sessionReader(context);

  async function ownerOfResetToken(token: unknown): Promise<Account | undefined> {
    if (typeof token !== "string") return undefined;
    const reset = await context.internalAdapter.findVerificationValue(`reset-password:${token}`);
    const user = reset && (await context.internalAdapter.findUserById(reset.value));
    return user ? accountOf(user) : undefined;
  }

  return async ({ url, headers }, { path, body }) => {
    if (path === "/reset-password")
      return ownerOfResetToken(body.token || new URL(url).searchParams.get("token"));
    const user =
      (await sessions.ofApiKey(headers))?.id ??
      (await sessions.throughPlugins(headers))?.user.id ??
      (await sessions.challengedUser(headers));
    return user ? { user } : undefined;
  };
}

/** The username plugin's, unless that is the default, which lower-cases as the limiter does. */
export function usernameNormalizer({ options }: AuthContext): ((username: string) => string) | undefined {
  const normalize = options.plugins?.find(({ id }) => id === "username")?.options?.usernameNormalization;
  if (normalize === false) return (username) => username;
  if (typeof normalize !== "function") return undefined;
  return (username) => {
    // Better Auth checks a name before it normalizes it, and the limiter is given any text.
    try {
      return String(normalize(username));
    } catch {
      return username;
    }
  };
}
