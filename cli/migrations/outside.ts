/** A migration's lock time-out on a Postgres that firsthop cannot watch, where only the client can ask for one. */

type Env = Readonly<Record<string, string>>;

/** How PgBouncer, and asyncpg under SQLAlchemy, refuse the option. Both do so before any statement has run. */
export const OPTION_REFUSED = /unsupported startup parameter|unexpected keyword argument 'options'/i;

/** libpq and node-postgres read PGOPTIONS, and other drivers only the URL. The user's own options are left as they are. */
export function withLockTimeout(env: Env, timeoutMs: number): Env {
  const url = env.DATABASE_URL ?? "";
  if ("PGOPTIONS" in env || /[?&](options|lock_timeout)=/.test(url)) return env;
  const option = `-c lock_timeout=${timeoutMs}`;
  const inUrl = `${url}${url.includes("?") ? "&" : "?"}options=${encodeURIComponent(option)}`;
  return { ...env, PGOPTIONS: option, ...(/^postgres(ql)?:/.test(url) && { DATABASE_URL: inUrl }) };
}
