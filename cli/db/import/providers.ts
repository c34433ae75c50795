/** What Heroku, Neon and Supabase put into a customer's database, besides owners and grants. */
import type { Survey } from "./survey.ts";

/** Providers install extensions in these, and have them on every session's search_path. */
export const EXTENSION_SCHEMAS = ["extensions", "heroku_ext"];

/** A provider installs these unasked, so they are not the likely cause when a statement fails. */
const PROVIDER_EXTENSIONS = [
  "neon",
  "pg_graphql",
  "pg_net",
  "pg_stat_statements",
  "pgjwt",
  "pgsodium",
  "supabase_vault",
];

export const isProviderExtension = (name: string) => PROVIDER_EXTENSIONS.includes(name);

/** Supabase's `auth` and `storage` are not among them: they hold the customer's users and list of files. */
const SUPABASE_SCHEMAS = {
  _realtime: "which only Supabase Realtime uses",
  realtime: "which only Supabase Realtime uses",
  graphql: "which only Supabase's API uses",
  graphql_public: "which only Supabase's API uses",
  net: "which only Supabase's webhooks use",
  supabase_functions: "which only Supabase's webhooks use",
  pgbouncer: "which only Supabase's pooler uses",
  pgsodium: "whose keys only Supabase can decrypt",
  pgsodium_masks: "whose keys only Supabase can decrypt",
  vault: "whose secrets only Supabase can decrypt",
};

/** The schemas to leave out, each with the reason. Elsewhere a schema with such a name is the user's own. */
export function providerSchemas({ schemas, extensions }: Survey): Map<string, string> {
  const isSupabase = schemas.has("graphql_public") || extensions.has("supabase_vault");
  return new Map(
    Object.entries({
      _heroku: "which only Heroku uses",
      ...(isSupabase && SUPABASE_SCHEMAS),
      ...(extensions.has("pg_cron") && {
        cron: "and pg_cron with it, whose jobs you must describe as schedules",
      }),
    }),
  );
}
