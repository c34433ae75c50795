#!/bin/sh
# Makes an empty cluster in $PGDATA, and starts a private server on it. Only the superuser can connect, by its socket.
#
# Arguments: the server's. Variables: PGDATA, INITDB_OPTIONS, and ACCESS_FILE, which the arguments name as hba_file.
set -eu
umask 077
mkdir -p "$PGDATA"
# An image's own list of libraries would stay with the data, and stop the next image that lacks one.
# shellcheck disable=SC2086
initdb $INITDB_OPTIONS --no-sync --set shared_preload_libraries= >/dev/null
echo "local all postgres peer" >"$ACCESS_FILE"
postgres "$@" >/tmp/log 2>&1 &
server=$!
until pg_isready --quiet; do
  kill -0 $server 2>/dev/null || { tail -n 5 /tmp/log >&2 && exit 1; }
  sleep 0.1
done
