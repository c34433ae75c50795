#!/bin/sh
# Replays the log in $PGDATA/pg_wal on the base backup in $PGDATA, and leaves a private server running on the result.
#
# Arguments: the moment to stop at, or "" for the end of the log; then the server's.
# Variables: PGDATA, and ACCESS_FILE, which the arguments name as hba_file.
set -eu
umask 077
moment=$1
shift
echo "local all postgres peer" >"$ACCESS_FILE"
touch "$PGDATA/recovery.signal"

# Without hot_standby the server is ready only once the replay has ended. With no archive, it reads its own pg_wal.
replay() {
  postgres "$@" -c hot_standby=off -c restore_command=false -c recovery_target_action=promote >/tmp/log 2>&1 &
  server=$!
  until pg_isready --quiet; do
    kill -0 $server 2>/dev/null || return 1
    sleep 0.2
  done
}

replay "$@" -c "recovery_target_time=$moment" && exit
# Postgres stops at the first commit after the moment. Where there is none it gives up, though the whole log is then right.
grep -q "recovery ended before configured recovery target" /tmp/log && replay "$@" && exit
tail -n 5 /tmp/log >&2
exit 1
