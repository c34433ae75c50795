#!/bin/sh
# Joins its input and output to a new connection to Postgres, in whose container it runs. It ends when either side closes.
#
# Arguments: Postgres's port.
port=$1

# The client is on descriptors 3 and 4, and the connection on the input. Busybox's nc alone would not end when the
# server closes, which is how a client learns that its cancel request has arrived. dd passes on each read as it comes.
# shellcheck disable=SC2016 # The inner shell expands these.
copy='exec 5<&0 >/dev/null 2>&1
dd bs=65536 <&5 >&4 &
answers=$!
exec 4>&-
{ dd bs=65536 <&3 >&5; kill $answers; } &
wait $answers
exit 0'

exec 3<&0 4>&1
# Debian has no nc, and an Alpine image may have no bash.
if command -v bash >/dev/null; then
  # shellcheck disable=SC2016 # Likewise.
  exec bash -c 'exec sh -c "$0" <>"/dev/tcp/127.0.0.1/$1"' "$copy" "$port"
fi
exec nc 127.0.0.1 "$port" -e sh -c "$copy"
