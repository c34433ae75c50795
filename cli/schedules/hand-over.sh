#!/bin/sh
# shellcheck shell=busybox
# Names the scheduler that may run a schedule's jobs. It runs as root, which owns the volume.
# stacks/schedules/flush.sh is loaded before it.
#
# Arguments: busybox's path; the volume's folder; this schedule's name; and the names of all the release's schedules.
# Variables: SERVING, the text of NAME.serving.
set -eu
busybox=$1 directory=$2 name=$3
shift 3
cd "$directory"
umask 22

# Open to any `app.user`.
"$busybox" mkdir -p -m 777 "$name"
printf %s "$SERVING" >.draft
flush "$busybox" .draft
"$busybox" mv -f .draft "$name.serving"

# What is left of a schedule that has gone is removed, so that it would come back as a new one.
for entry in *; do
  case " $* " in
    *" ${entry%.serving} "*) ;;
    *) "$busybox" rm -rf "$entry" || : ;;
  esac
done
flush "$busybox" .
