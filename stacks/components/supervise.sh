#!/bin/sh
# Runs Traefik or a store, with its output going through a filter. It ends as the server does, so that Docker restarts
# the container, unless the disk is full: then Docker's restart would fail, and Docker would never try again.
#
# Arguments:
#   1   a folder on the server's volume
#   2   the signal that stops the server
#   3   the filter, as a program for awk
#   4   where to write the process IDs of the server and of the filter, for server-watchdog.sh: a prefix
#   5…  the server's command
volume=$1 stop_signal=$2 filter=$3 pid_prefix=$4
shift 4

# Postgres needs 16 MB for a segment of its log, and frees as much when it fails to write one.
least_room_kb=65536
retry_seconds=5
pipe=/tmp/.firsthop-output

# A drill runs a store among the lock's processes, and those are not this script's to signal.
owns_container() { [ $$ = 1 ]; }

is_disk_full() {
  for folder in "$volume" /; do
    # shellcheck disable=SC2046 # Four numbers: free blocks, their size, all inodes and free inodes.
    set -- $(stat -f -c '%a %S %c %d' "$folder")
    [ $(($1 * $2 / 1024)) -ge $least_room_kb ] || return 0
    [ "$3" = 0 ] || [ "$4" -ge 100 ] || return 0
  done
  return 1
}

# The pipe stays open while awk is replaced, so the server neither gets SIGPIPE nor waits for good.
run_filter() {
  exec 3<"$pipe"
  # mawk would wait until its buffer is full.
  case $(awk -W version 2>&1 </dev/null) in mawk*) set -- -W interactive ;; *) set -- ;; esac
  while :; do
    LC_ALL=C awk "$@" "$filter" <&3 &
    echo $! >"$pid_prefix-filter"
    wait $! && return
    sleep 1
  done
}

# A signal with a trap interrupts `wait`.
await() {
  while :; do
    wait "$1"
    status=$?
    kill -0 "$1" 2>/dev/null || break
  done
  return "$status"
}

# Again and again, because a start script that has not yet become the server ignores SIGINT.
# shellcheck disable=SC2317,SC2329 # The trap calls it.
stop() {
  is_stopping=1
  while kill -s "$stop_signal" "$server" 2>/dev/null; do sleep 1; done &
}

is_stopping='' server=''
trap stop INT TERM
rm -f $pipe
mkfifo -m 600 $pipe || exit
while :; do
  run_filter &
  filtering=$!
  "$@" >$pipe 2>&1 &
  server=$!
  [ -z "$is_stopping" ] || stop
  ! owns_container || echo $server >"$pid_prefix-server"
  await $server
  code=$?
  server=''
  rm -f "$pid_prefix-server"

  # The filter ends once it has written the last lines, and no process of the server is left to hold the pipe.
  { sleep 2 && if owns_container; then kill -KILL -1; else kill $filtering; fi; } &
  deadline=$!
  await $filtering
  kill -KILL $deadline 2>/dev/null

  [ -z "$is_stopping" ] && owns_container && is_disk_full || exit $code
  echo "firsthop: the server ended with code $code, and the disk is full. It is started again in $retry_seconds seconds."
  sleep $retry_seconds &
  wait $!
  [ -z "$is_stopping" ] || exit $code
done
