import { POSTGRES } from "./config.ts";

/**
 * Stands in for the image's entrypoint, which sets a password only once and starts empty beside
 * another major version's data. Here that takes an operator's `retired` file in the other's folder.
 * The built-in locale keeps indexes valid across C libraries.
 * A killed server's lock file names process 1, which in the new container is this script, and alive.
 */
export const POSTGRES_START_SCRIPT = `set -eu
umask 077
offline() { postgres --single -D "$1" -c exit_on_error=on -c log_error_verbosity=terse -c log_min_error_statement=panic postgres >/dev/null; }
for other in ${POSTGRES.volumeDirectory}/*/docker; do
  [ "$other" != "$PGDATA" ] && [ -e "$other/PG_VERSION" ] && [ ! -e "$other/retired" ] || continue
  echo "The volume holds the data of Postgres $(cat "$other/PG_VERSION"), which this version cannot open. Go back to that major version, then upgrade with a backup and a restore, as docs/runbook.md says." >&2
  exit 1
done
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  rm -rf "$PGDATA.new"
  initdb --pgdata="$PGDATA.new" --auth=reject --encoding=UTF8 --locale=C --locale-provider=builtin --builtin-locale=C.UTF-8 --no-instructions
  printf '%s\\n' 'CREATE ROLE ${POSTGRES.role}' 'CREATE DATABASE ${POSTGRES.database} OWNER ${POSTGRES.role}' | offline "$PGDATA.new"
  mv "$PGDATA.new" "$PGDATA"
fi
rm -f "$PGDATA/postmaster.pid" "$PGDATA/retired"
printf '%s\\n' "$POSTGRES_ACCESS" >${POSTGRES.accessFile}
printf '%s\\n' "$POSTGRES_ROLE_SQL" | offline "$PGDATA"
exec postgres "$@"`;
