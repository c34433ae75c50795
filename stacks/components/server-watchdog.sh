#!/bin/sh
# The health check of Traefik or a store on one host. It runs the server's own check, and passes on its output and exit
# code. It also ends a server that has stopped answering, since Docker restarts only one that exits.
# A refusal is an answer, and so is "loading". A server that is recovering its data is therefore left alone.
#
# Arguments:
#   1   the prefix of the files in which supervise.sh keeps process IDs
#   2   the line to leave in the container's log at a restart
#   3…  the server's own check
pid_prefix=$1 notice=$2
shift 2

# Docker gives the whole check four seconds.
check_seconds=3
# Probes are counted, and not seconds, so that the time of a `docker pause` is no silence.
probes=11
probe_seconds=5

# coreutils' `timeout` exits with 124, and busybox's lets the command die of SIGTERM.
is_timeout() { [ "$1" = 124 ] || [ "$1" = 143 ]; }

is_silent() {
  timeout $probe_seconds "$@"
  is_timeout $?
}

watch() {
  while [ $((probes -= 1)) -ge 0 ]; do is_silent "$@" || return; done
  kill -CONT -1
  if is_silent "$@"; then
    echo "$notice" >/proc/1/fd/2
    kill -KILL "$server"
  else
    echo "firsthop: the server was silent for a minute, and answers again after SIGCONT." >/proc/1/fd/2
  fi
}

pid_of() { { read -r pid <"$pid_prefix-$1"; } 2>/dev/null; }

pid_of server || exec "$@"
server=$pid
# The server would answer this check with either of these stopped, and yet hang later: at a stop, or on a full pipe.
pid_of filter && kill -CONT 1 "$pid" 2>/dev/null

timeout $check_seconds "$@"
code=$?
is_timeout $code || exit $code

echo "No answer within $check_seconds seconds"
if ! { pid_of watch && kill -0 "$pid" 2>/dev/null; }; then
  # In the background, to outlive Docker's time-out.
  watch "$@" </dev/null >/dev/null 2>&1 &
  echo $! >"$pid_prefix-watch"
fi
exit 1
