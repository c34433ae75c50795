#!/bin/sh
# Runs in Postgres's container for as long as one run of a migration does.
#
# Arguments: the database; the lock time-out in milliseconds; the texts of schema.sql and watch-locks.sql; and then a
# command that waits for the heartbeat on its input to stop.
# Input: a line with the migration's addresses, as a Postgres array; then the heartbeat.
# Output: a line with the schema's fingerprint and the time; then what watch-locks.sql prints.
# Variables: PGOPTIONS.
database=$1 timeout_ms=$2 schema_sql=$3 watch_sql=$4
shift 4

# The time comes last, to be as near the migration's start as it can. MS rounds down, so no commit of it is that early.
time_sql="SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z\"')"
before=$(psql -XqAt -v ON_ERROR_STOP=1 -c "$schema_sql" -c "$time_sql" "$database") || exit
# shellcheck disable=SC2086 # Two words.
echo $before
read -r addresses || exit 0
printf '%s\n' "$watch_sql" | psql -XqAt -v addresses="$addresses" -v timeout_ms="$timeout_ms" "$database" &
watcher=$!
"$@"
kill $watcher
# Postgres does not notice that a waiting statement's client is gone, so the statement would keep its place in the queue.
echo "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE client_addr = ANY (:'addresses'::inet[])" |
  psql -XqAt -v addresses="$addresses" "$database" >/dev/null
