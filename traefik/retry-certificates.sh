#!/bin/sh
# Runs a command, and beside it has Traefik read its routes again while a name has no certificate. Only then does
# Traefik try a failed order again.
#
# Arguments: the folder of the routes; the routes file to touch; acme.json; and the command.
routes_directory=$1 routes_file=$2 acme_file=$3
shift 3

tick_seconds=300
most_ticks=32

names_without_certificate() {
  grep -sho '"main":"[^"]*"' "$routes_directory"/*.yml | cut -d: -f2 | while read -r name; do
    grep -qsF "$name" "$acme_file" || printf ' %s' "$name"
  done
}

# The pauses double: Let's Encrypt allows a name five failures an hour, and suspends one that keeps failing.
# Each reload also refills the flood budgets.
previous='' waited=0 pause=1
while :; do
  sleep $tick_seconds
  missing=$(names_without_certificate)
  [ "$missing" = "$previous" ] || previous=$missing waited=0 pause=1
  if [ -n "$missing" ] && [ $((waited += 1)) -ge $pause ]; then
    echo "firsthop: ordering a certificate again for$missing"
    touch -c "$routes_file"
    waited=0 pause=$((pause < most_ticks ? pause * 2 : pause))
  fi
done &
exec "$@"
