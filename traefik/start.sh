#!/bin/sh
# Starts Traefik. An earlier firsthop's routes have no connection gate, and stay in force until a release succeeds,
# so a stand-in file carries connections to them until then.
#
# Arguments: the routes file; a text that shows it to have a gate; the stand-in file; its text; and Traefik's flags.
routes_file=$1 gate_prefix=$2 stand_in_file=$3 stand_in=$4
shift 4
grep -qs "$gate_prefix" "$routes_file" || printf %s "$stand_in" >"$stand_in_file"
[ "$1" != traefik ] || shift
exec traefik "$@"
