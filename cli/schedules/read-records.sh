#!/bin/sh
# shellcheck shell=busybox
# Prints a schedule's records, for `parseRecords`. stacks/schedules/is-held.sh is loaded before it.
#
# Arguments: busybox's path, and the schedule's folder on the volume.
# Prints eight lines, some of which may be empty: the host's clock; the first three of NAME.serving; `through`;
# `running`; `last`; and "held" or "free", for the lock.
busybox=$1 state=$2 lock_state=free

check_lock() {
  for lock in "$state"/lock.*; do
    if [ -p "$lock" ] && is_held "$lock"; then lock_state=held; fi
  done
}

# print_line FILE NUMBER
print_line() { printf '%s\n' "$("$busybox" sed -n "$2p" "$1" 2>/dev/null)"; }

"$busybox" date +%s
# A run may start or end while the records are read, so the lock is checked before and after.
check_lock
for number in 1 2 3; do print_line "$state.serving" $number; done
for file in through running last; do print_line "$state/$file" 1; done
check_lock
echo $lock_state
