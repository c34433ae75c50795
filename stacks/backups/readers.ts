/** What the backup's neighbours do when it calls. In each script `$0` is busybox. */
import { ALLOW_BACKUPS } from "../../postgres/config.ts";
import { DUMP, stepAside, untilQueriesQueue } from "../../postgres/dump.ts";
import { readScript } from "../scripts.ts";
import { PICK_UP, REQUESTS } from "./pipes.ts";
import { LONGEST_PAUSE_MS } from "./volume-scripts.ts";

/** The exit code of a dump that stepped aside for a change to a table. */
export const GAVE_WAY = 75;

/** The backup's role runs no other dump. */
const ANY_TIME = "-infinity";

/** The dump is not compressed: restic does that, and could not find the unchanged parts otherwise. */
export const READ_POSTGRES = `sql() { psql --no-psqlrc -qAt --set=ON_ERROR_STOP=1 postgres; }
set -- $1; database=$2
dump() { ${DUMP.join(" ")} --compress=0 "postgresql:///$database"; }
case $1 in
  facts) sql <<'END'
SET default_transaction_read_only = off;
CALL ${ALLOW_BACKUPS};
${readScript("postgres/cluster.sql")} \\gset
SELECT :'cluster'::jsonb - 'databases';
SELECT regexp_replace(encode(convert_to(name #>> '{}', 'UTF8'), 'hex'), '..', '%\\&', 'g') || ',' ||
  replace(encode(convert_to(name::text, 'UTF8'), 'base64'), chr(10), '')
FROM jsonb_array_elements(:'cluster'::jsonb -> 'databases') name
END
  ;;
  dump) dump ;;
  dump-giving-way)
    $0 rm -f /tmp/queued
    { sql <<'QUEUED' && : >/tmp/queued && sql <<'ASIDE'; } >/dev/null 2>&1 &
${untilQueriesQueue(ANY_TIME)}
QUEUED
${stepAside(ANY_TIME)}
ASIDE
    dump && exit
    [ -e /tmp/queued ] || exit 1
    wait; exit ${GAVE_WAY} ;;
esac`;

export const readValkey = (host: string, user: string) =>
  `exec valkey-cli -e -h ${host} --user ${user} --rdb -`;

/** Holds the ID of the process that has paused the others. */
const PAUSER = "/dev/shm/.firsthop-pauser";

/**
 * Stops every other process of its container until the call ends. A parent cannot stop while it waits for a
 * stopped child to start its program, so now and then all run on for a moment.
 */
const PAUSE = `call=$1; ${PICK_UP}
echo $$ >${PAUSER} || exit
trap 'kill -CONT -1; $0 rm -f ${PAUSER}' EXIT
is_still() {
  for stat in /proc/[0-9]*/task/*/stat; do
    case $stat in /proc/1/* | /proc/$$/*) continue ;; esac
    read -r line <$stat || continue
    case \${line##*) } in [TtZX]*) ;; *) return 1 ;; esac
  done
}
until kill -STOP -1; is_still; do
  [ $((tries += 1)) -le 100 ] || exit
  [ $((tries % 20)) != 0 ] || kill -CONT -1
  $0 sleep 0.02
done
echo begun >&5
read -t ${LONGEST_PAUSE_MS.host / 1000} _ <&4
exec 5>&-`;

/**
 * An accessory runs no program of ours but its health check, so that is what takes a request to pause.
 * It also ends a pause whose process was killed.
 */
export function pausingCheck(busybox: string): string[] {
  const script = `b=$0 pause=$1; shift
if read -r pauser <${PAUSER} && [ ! -e /proc/$pauser ]; then kill -CONT -1; $b rm -f ${PAUSER}; fi 2>/dev/null
if { read -t 0 && read -r -t 1 call _; } 2>/dev/null <>${REQUESTS}; then
  $b setsid $b sh -c "$pause" $b "$call" </dev/null >/dev/null 2>&1 &
fi
exec $b env "$@"`;
  return [busybox, "sh", "-c", script, busybox, PAUSE];
}
