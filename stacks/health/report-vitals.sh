#!/bin/sh
# shellcheck shell=busybox
# Runs a container's health check and, if it passes, tells the agent. agent/health/vitals.ts is the other side.
#
# Arguments: busybox; the agent's named pipe; the words that start the line; then the health check itself.
# The line goes on with the container's host name, the start time of its process 1, and its memory without the file cache.
busybox=$1 pipe=$2 label=$3
shift 3
"$busybox" env "$@" || exit

memory=/sys/fs/cgroup/memory.stat
[ -e $memory ] || memory=/sys/fs/cgroup/memory/memory.stat
[ -e $memory ] || memory=/dev/null
# In the background and with a time-out, because opening the pipe waits for an agent that may not be there.
# shellcheck disable=SC2016 # The program is awk's.
"$busybox" timeout 2 "$busybox" awk -v pipe="$pipe" -v label="$label" '
  NR == 1 { host = $1 }
  NR == 2 { started = $22 }
  /^(anon|rss|shmem) / { bytes += $2 }
  END { printf "%s %s %s %.0f\n", label, host, started, bytes >pipe }
' /proc/sys/kernel/hostname /proc/1/stat $memory </dev/null >/dev/null 2>&1 &
