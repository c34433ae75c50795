#!/bin/sh
# Starts an empty Postgres in /tmp and connects to it. If either fails, it prints why and exits with 1.
#
# Arguments: the options for initdb; the path that the server's arguments name as hba_file; and those arguments.
set -eu
initdb_options=$1 access_file=$2
shift 2
export PGDATA=/tmp/trial PGHOST=/tmp
fail() {
  tail -n 10 /tmp/log
  exit 1
}

# shellcheck disable=SC2086 # One word for each option.
initdb $initdb_options --no-sync --set shared_preload_libraries= >/tmp/log 2>&1 || fail
echo "local all postgres peer" >"$access_file"
postgres "$@" -c listen_addresses= -c unix_socket_directories=/tmp >/tmp/log 2>&1 &
server=$!
until pg_isready --quiet; do
  kill -0 $server 2>/dev/null || fail
  sleep 0.1
done
# Some settings are only read as a session begins.
psql --no-psqlrc --command '' postgres || exit 1
# A misspelt setting of a loaded library is only warned of.
! grep -A 1 'invalid configuration parameter name' /tmp/log
