#!/bin/sh
# shellcheck shell=busybox
# Ends with 0 once a process of a container has been waiting for the container's input, on three looks in a row.
# It shares that container's process namespace, and needs SYS_PTRACE to see what a process waits for.
#
# Arguments: the container's ID.
container=$1

case $(uname -m) in
  x86_64) reads='0 19' polls='7 271' ;;
  *) reads='63 65' polls='73' ;;
esac

# The file descriptors that the process with this folder in /proc is waiting to read.
awaited() {
  awk '$1 == "tfd:" && $4 ~ /[13579bdf]$/ { print $2 }' "$1"/fdinfo/*
  cat "$1"/task/*/syscall | while read -r call first second _; do
    case " $reads " in *" $call "*) echo $((first)) ;; esac
    case " $polls :$second" in
      *" $call "*:0x1) dd if="$1/mem" bs=4 skip=$((first / 4)) count=1 | od -An -td4 ;;
    esac
  done
}

# The container's input is the only pipe that is open for writing and has no writer inside.
is_waiting() {
  processes=$(grep -l "$container" /proc/[0-9]*/cgroup | sed 's,/cgroup$,,')
  # shellcheck disable=SC2012 # A link's mode says whether it is open for writing.
  written=$(for process in $processes; do ls -l "$process/fd"; done | awk '/^l.w/ { print $NF }')
  for process in $processes; do
    for fd in $(awaited "$process"); do
      file=$(readlink "$process/fd/$fd")
      case $file in pipe:*) echo "$written" | grep -qFx "$file" || return 0 ;; esac
    done
  done
  return 1
}

looks=0
while [ $looks -lt 3 ]; do
  if is_waiting 2>/dev/null; then
    looks=$((looks + 1))
    sleep 0.3
  else
    looks=0
    sleep 1
  fi
done
