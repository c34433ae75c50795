#!/bin/sh
# Kills the programs in this container that have a mark in their environment, and waits until they are gone.
# Their shells are left to end by themselves: an orphan goes to process 1, and Postgres takes a killed child for a crash.
#
# Arguments: the mark, as NAME=VALUE.
mark=$1
while
  pids=$(grep -ls "$mark" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -n "$pids" ]
do
  for pid in $pids; do [ "$(cat "/proc/$pid/comm")" = sh ] || kill -KILL "$pid"; done 2>/dev/null
  sleep 0.2
done
