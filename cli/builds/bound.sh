#!/bin/sh
# shellcheck shell=busybox
# Bounds each RUN step of one build, which BuildKit itself cannot. Every step has a cgroup of its own. This gives that
# the lowest CPU weight and a memory limit, and makes its processes the first that the kernel kills.
# It sees the host's processes, and has the host's cgroups at /cgroup.
#
# Arguments: the address that only this build's /etc/hosts has; the host's process ID of the deploy's lock; the most
# memory for a step in MB, or 0 for what the host has available; and the MB of that to leave.
# Output: each step's limit in MB, or "unbounded".
mark=$1 lock_pid=$2 most_mb=$3 spare_mb=$4
least_mb=64

# The folder of a process's cgroup for a controller, under cgroup v1 or else v2.
folder_of() {
  awk -F: -v wanted="$2" '
    { path = $0; sub(/^[^:]*:[^:]*:/, "", path) }
    $2 ~ "(^|,)" wanted "(,|$)" { v1 = "/cgroup/" $2 path }
    $2 == "" { v2 = "/cgroup" path }
    END { print v1 ? v1 : v2 }' "$1/cgroup"
}

# What the step has taken already is no longer among the available memory.
limit_mb() {
  [ "$most_mb" = 0 ] || { echo "$most_mb" && return; }
  awk -v spare="$spare_mb" -v least=$least_mb '
    $1 == "MemAvailable:" { mb += $2 / 1024 }
    $1 == "anon" || $1 == "rss" { mb += $2 / 1048576 }
    END { printf "%d\n", (mb - spare > least ? mb - spare : least) }' /proc/meminfo "$1/memory.stat"
}

bound() {
  cpu=$(folder_of "$1" cpu) memory=$2
  if [ -e "$cpu/cpu.weight" ]; then echo 1 >"$cpu/cpu.weight"; else echo 2 >"$cpu/cpu.shares"; fi
  mb=$(limit_mb "$memory")
  if [ -e "$memory/memory.max" ]; then
    echo "${mb}M" >"$memory/memory.max" && echo "$mb"
  elif [ -w "$memory/memory.limit_in_bytes" ]; then
    echo "$mb"
    # cgroup v1 refuses a limit that has been passed already, where v2 kills.
    echo "${mb}M" 2>&1 >"$memory/memory.limit_in_bytes" | grep -q busy && xargs kill -KILL <"$memory/cgroup.procs"
  elif [ -e "$1" ]; then
    echo unbounded
  fi
}

bounded=''
while [ -e "/proc/$lock_pid" ]; do
  # The first form is that of Docker's cgroupfs driver, and the second that of its systemd driver.
  # shellcheck disable=SC2013 # The paths have no spaces.
  for file in $(grep -lE '/buildkit/|:docker:' /proc/[0-9]*/cgroup); do
    process=${file%/cgroup}
    read -r score <"$process/oom_score_adj"
    # Children inherit the score, so this passes over all but a new step's processes.
    [ "$score" != 1000 ] || continue
    grep -qF "$mark" "$process/root/etc/hosts" || continue
    echo 1000 >"$process/oom_score_adj"
    step=$(folder_of "$process" memory)
    case $step in */buildkit/* | *:docker:*) ;; *) continue ;; esac
    case $bounded in *"$step"*) continue ;; esac
    bounded="$bounded $step"
    bound "$process" "$step"
  done
  sleep 0.1
done 2>/dev/null
