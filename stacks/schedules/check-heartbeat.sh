#!/bin/sh
# shellcheck shell=busybox
# A scheduler's health check. It passes if scheduler.sh has gone round its loop in the last minute.
#
# Arguments: the prefix of the scheduler's scratch files.
scratch=$1
IFS=. read -r now _ </proc/uptime
read -r heartbeat <"$scratch-beat" && [ $((now - heartbeat)) -lt 60 ]
