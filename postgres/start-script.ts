import { POSTGRES, type PostgresSettings, postgresProcessMemoryMb } from "./config.ts";

/** The built-in locale keeps indexes valid across C libraries. */
export const INITDB_OPTIONS =
  "--auth=reject --encoding=UTF8 --locale=C --locale-provider=builtin --builtin-locale=C.UTF-8 --no-instructions";

const ASK_MAJOR = {
  find: `
link=$PGDATA PGDATA=${POSTGRES.volumeDirectory}/$(postgres -V | grep -oE '[0-9]+' | head -n 1)/docker`,
  // An image's own list would stay with the data, and stop the next image that lacks a library.
  initdb: " --set shared_preload_libraries=",
  link: `
ln -sfn "$PGDATA" "$link"`,
};
const TOLD_MAJOR = { find: "", initdb: "", link: "" };

/**
 * Stands in for the image's entrypoint, which sets a password only once and starts empty beside
 * another major version's data. Here that takes an operator's `retired` file in the other's folder.
 * A killed server's lock file names process 1, which in the new container is this script, and alive.
 */
export function postgresStartScript({ folder, memoryMb }: PostgresSettings): string {
  const { find, initdb, link } = folder ? TOLD_MAJOR : ASK_MAJOR;
  return `set -eu
umask 077${find}
offline() { postgres --single -D "$1" -c exit_on_error=on -c log_error_verbosity=terse -c log_min_error_statement=panic postgres >/dev/null; }
for other in ${POSTGRES.volumeDirectory}/*/docker; do
  [ "$other" != "$PGDATA" ] && [ -e "$other/PG_VERSION" ] && [ ! -e "$other/retired" ] || continue
  echo "The volume holds the data of Postgres $(cat "$other/PG_VERSION"), which this version cannot open. Go back to that major version, then upgrade with a backup and a restore, as docs/runbook.md says." >&2
  exit 1
done
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  rm -rf "$PGDATA.new"
  initdb --pgdata="$PGDATA.new" ${INITDB_OPTIONS}${initdb}
  printf '%s\\n' 'CREATE ROLE ${POSTGRES.role}' 'CREATE DATABASE ${POSTGRES.database} OWNER ${POSTGRES.role}' | offline "$PGDATA.new"
  mv "$PGDATA.new" "$PGDATA"
fi${link}
rm -f "$PGDATA/postmaster.pid" "$PGDATA/retired"
printf '%s\\n' "$POSTGRES_ACCESS" >${POSTGRES.accessFile}
printf '%s\\n' "$POSTGRES_ROLE_SQL" | offline "$PGDATA"
ulimit -d ${postgresProcessMemoryMb(memoryMb) * 1024}
exec postgres "$@"`;
}
