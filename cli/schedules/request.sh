#!/bin/sh
# shellcheck shell=busybox
# Asks a scheduler for a run, and succeeds once the scheduler has taken the request by removing its file.
#
# Arguments: busybox's path, and the request's file.
busybox=$1 request=$2
: >"$request" || exit
for _ in $("$busybox" seq 300); do
  [ -e "$request" ] || exit 0
  "$busybox" sleep 0.1
done
# A request that is not taken is withdrawn, or it would start a run when nobody expects one.
! "$busybox" rm "$request" 2>/dev/null
