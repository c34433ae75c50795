#!/bin/sh
# shellcheck shell=busybox
# Waits until the hold is in force and no backup is reading. A backup that is frozen must not stop a deploy, so it gives
# up after 30 s.
#
# Arguments: the pipe that the holder keeps open, and the one that a backup keeps open while it reads.

# A pipe that nobody has open for writing is at its end, and so ready to be read.
# shellcheck disable=SC2094,SC3045 # busybox has read -t.
is_open() { [ -p "$1" ] && (exec 3<>"$1" 4<"$1" 3>&- && ! read -r -t 0 <&4) 2>/dev/null; }

for _ in $(seq 300); do
  is_open "$1" && ! is_open "$2" && break
  sleep 0.1
done
