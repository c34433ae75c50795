#!/bin/sh
# shellcheck shell=busybox
# Runs a container's health check and, if it passes, tells the agent. agent/health/vitals.ts is the other side.
# It also ranks the container for the kernel's out-of-memory killer.
#
# Arguments: busybox; the agent's named pipe; the words that start the line; then the health check itself.
# The line goes on with the container's host name, the start time of its process 1, and its memory without the file cache.
busybox=$1 pipe=$2 label=$3
shift 3
# If the host runs out of memory, the kernel is to kill these before a store. Terraform's provider cannot ask for that,
# and raising the score of one's own processes takes no privilege.
for file in /proc/[0-9]*/oom_score_adj; do
  read -r score <"$file" && [ "$score" -lt 500 ] && echo 500 >"$file"
done 2>/dev/null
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
