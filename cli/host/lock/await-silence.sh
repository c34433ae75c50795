#!/bin/sh
# shellcheck shell=busybox
# Waits until the heartbeat on its input stops, and then runs a command. It also runs under bash.
#
# Arguments: the seconds of silence that count as the end; and the command, if any.
silence_seconds=$1
shift
# shellcheck disable=SC3045 # busybox and bash have read -t.
while read -r -t "$silence_seconds" _; do :; done
exec "$@"
