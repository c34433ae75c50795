#!/bin/sh
# shellcheck shell=busybox
# Pauses a container whenever the agent holds a named pipe open, and for no longer than a limit.
#
# Arguments: busybox; the pipe; the limit in seconds; and the container's ID, unless this runs inside that container.
b=$1 pipe=$2 limit=$3 container=$4

# Process 1 is Docker's init, the scheduler or the host's own, and is left alone.
signal_all() {
  if [ -z "$container" ]; then
    kill "-$1" -1
  else
    "$b" grep -ls "$container" /proc/[0-9]*/cgroup | "$b" cut -d/ -f3 | "$b" grep -vx 1 | "$b" xargs "$b" kill "-$1"
  fi 2>/dev/null
}
trap '[ -z "$paused" ] || signal_all CONT' EXIT
trap exit TERM INT HUP

# Opening the pipe waits for the agent to open it, and reading it waits for the agent to close it.
while exec 3<"$pipe"; do
  paused=yes
  # A process may start another between the listing and the signal.
  signal_all STOP
  signal_all STOP
  # shellcheck disable=SC3045 # busybox has read -t.
  read -r -t "$limit" _ <&3
  signal_all CONT
  paused=
  read -r _ <&3
  exec 3<&-
done
