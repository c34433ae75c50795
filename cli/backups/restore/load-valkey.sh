#!/bin/sh
# With AOF on, Valkey ignores a snapshot and starts empty. So a private server loads the snapshot and writes an AOF.
#
# Arguments: the folder that has dump.rdb; a Lua script that deletes the keys of a pattern; the patterns to leave out.
# Output: the bytes of memory that the data takes, and the number of keys.
set -eu
umask 077
cd "$1"
delete_keys=$2
shift 2

valkey-server --port 0 --unixsocket /tmp/socket --dir . --save '' --loglevel warning >/tmp/log 2>&1 &
server=$!
ask() { valkey-cli -e -s /tmp/socket "$@"; }
has() { ask INFO persistence | grep -q "^$1"; }
fail() {
  tail -n 5 /tmp/log >&2
  echo "$1" >&2
  exit 1
}
wait_until() {
  until "$@" >/dev/null 2>&1; do
    kill -0 $server 2>/dev/null || fail "The snapshot is unreadable, or too large for valkey.maxMemoryMb."
    sleep 0.1
  done
}

wait_until ask PING
for pattern; do ask EVAL "$delete_keys" 0 "$pattern" >/dev/null; done
ask INFO memory | sed -n 's/^used_memory://p'
ask INFO keyspace | awk -F'[=,]' '/keys=/ { keys += $2 } END { print keys + 0 }'
ask CONFIG SET appendonly yes >/dev/null
wait_until has aof_rewrite_scheduled:0
wait_until has aof_rewrite_in_progress:0
has aof_last_bgrewrite_status:ok || fail "Valkey could not write its AOF."
ask SHUTDOWN
wait $server
rm dump.rdb
