import { createHash } from "node:crypto";
import type { User } from "better-auth";
import type { AuthContext } from "./types.ts";

/** The fields of an `@better-auth/api-key` row that say who is calling and what they may do. */
export interface ApiKey {
  readonly id: string;
  readonly name: string | null;
  readonly configId: string;
  /** The user or organization that owns the key. */
  readonly referenceId: string;
  readonly permissions: Readonly<Record<string, string[]>> | null;
}

interface Row extends Omit<ApiKey, "permissions"> {
  permissions: string | null;
  enabled: boolean | null;
  expiresAt: Date | null;
  remaining: number | null;
  refillAmount: number | null;
}

type Owner = User & { banned?: boolean | null; banExpires?: Date | null };

export const API_KEY_PLUGIN = "api-key";
const TIMES_OF_USE = ["lastRequest", "updatedAt"];

export function bearerToken(header: string | null): string | undefined {
  return /^bearer +(\S+)$/i.exec(header ?? "")?.[1];
}

const hasPassed = (date: Date | null | undefined) => date != null && date.getTime() <= Date.now();

/** Reads and never writes. The plugin's own `verifyApiKey` updates the key's row twice on every call. */
export async function findApiKey(
  { adapter, internalAdapter, tables }: AuthContext,
  presented: string,
): Promise<{ apiKey: ApiKey; user?: User; row: Row } | undefined> {
  const hash = createHash("sha256").update(presented).digest("base64url");
  const row = await adapter.findOne<Row>({ model: "apikey", where: [{ field: "key", value: hash }] });
  if (!row || row.enabled === false || hasPassed(row.expiresAt)) return undefined;
  if (row.remaining === 0 && !row.refillAmount) return undefined;
  const { id, name, configId, referenceId } = row;
  const apiKey = { id, name, configId, referenceId, permissions: JSON.parse(row.permissions ?? "null") };

  // The plugin leaves a key in place when its owner is deleted or banned.
  const user: Owner | null = await internalAdapter.findUserById(referenceId);
  if (user) return user.banned && !hasPassed(user.banExpires) ? undefined : { apiKey, user, row };
  const organization =
    tables.organization &&
    (await adapter.findOne({ model: "organization", where: [{ field: "id", value: referenceId }] }));
  return organization ? { apiKey, row } : undefined;
}

/**
 * Has the plugin run its `customAPIKeyValidator`, and count down the key's `remaining`. It gets the row that was read
 * already, with its own limit of ten a day turned off, and does not write the time of the key's last use.
 */
export async function spendApiKey(
  context: AuthContext,
  request: Request,
  key: string,
  row: Row,
): Promise<boolean> {
  const { adapter, options } = context;
  const unlimited = (found: object | null) => found && { ...found, rateLimitEnabled: false };
  const quiet = {
    ...adapter,
    findOne: async (query: Parameters<typeof adapter.findOne>[0]) =>
      query.model === "apikey" && query.where[0]?.field === "key" ? unlimited(row) : adapter.findOne(query),
    update: async (query: Parameters<typeof adapter.update>[0]) =>
      query.model === "apikey" && Object.keys(query.update).every((field) => TIMES_OF_USE.includes(field))
        ? row
        : adapter.update(query),
    incrementOne: (query: Parameters<typeof adapter.incrementOne>[0]) =>
      adapter
        .incrementOne<object>(query)
        .then((found) => (query.model === "apikey" ? unlimited(found) : found)),
  };
  const verify = options.plugins?.find(({ id }) => id === API_KEY_PLUGIN)?.endpoints?.verifyApiKey;
  const verdict = await verify?.({
    body: { key, configId: row.configId ?? undefined },
    headers: request.headers,
    request,
    asResponse: false,
    context: { ...context, adapter: quiet },
  });
  return verdict?.valid === true;
}
