/** Whose a JWT or an OAuth access token is. That is enough to count its requests, and says nothing of what it may do. */
import { hash } from "node:crypto";
import { verifyJwsAccessToken } from "better-auth/oauth2";
import type { AuthContext } from "./types.ts";

interface AccessToken {
  readonly userId?: string | null;
  readonly clientId: string;
  readonly expiresAt?: Date | null;
  readonly revoked?: Date | null;
}

interface ProviderOptions {
  readonly prefix?: { readonly opaqueAccessToken?: string };
  readonly storeTokens?: "hashed" | { hash(token: string, type: string): string | Promise<string> };
}

/** Gives the ID of the user or, for a token that has none, of the OAuth client. */
export function tokenOwner(context: AuthContext, token: string): Promise<string | undefined> {
  return token.split(".").length === 3 ? subjectOfJwt(context, token) : ownerOfOpaque(context, token);
}

const pluginOf = ({ options }: AuthContext, name: string) => options.plugins?.find(({ id }) => id === name);

/** Any audience will do: the signature shows that this app issued it. The keys are cached. */
async function subjectOfJwt(context: AuthContext, token: string): Promise<string | undefined> {
  const getJwks = pluginOf(context, "jwt")?.endpoints?.getJwks;
  if (!getJwks) return undefined;
  const settings = { jwksFetch: () => getJwks({ context }), jwksCacheKey: context, verifyOptions: {} };
  return verifyJwsAccessToken(token, settings as Parameters<typeof verifyJwsAccessToken>[1]).then(
    ({ sub }) => sub,
    () => undefined,
  );
}

async function ownerOfOpaque(context: AuthContext, token: string): Promise<string | undefined> {
  const provider = pluginOf(context, "oauth-provider");
  const { prefix: { opaqueAccessToken: prefix = "" } = {}, storeTokens } = (provider?.options ??
    {}) as ProviderOptions;
  if (!provider || !token.startsWith(prefix)) return undefined;
  const bare = token.slice(prefix.length);
  const value =
    typeof storeTokens === "object"
      ? await storeTokens.hash(bare, "access_token")
      : hash("sha256", bare, "base64url");
  const where = [{ field: "token", value }];
  const row = await context.adapter.findOne<AccessToken>({ model: "oauthAccessToken", where });
  const isLive = row && !row.revoked && Number(row.expiresAt) > Date.now();
  return isLive ? (row.userId ?? row.clientId) : undefined;
}
