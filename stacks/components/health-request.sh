#!/bin/sh
# shellcheck shell=busybox
# Asks a replica for its health path, and succeeds on 2xx. `nc -e` runs it with the connection as its input and output.
# It speaks HTTP itself because wget takes headers only as arguments, where other processes could read the pass.
#
# Arguments: what runs an applet (busybox's path, or `env`); the replica's origin; the path; the Host header;
# the X-Forwarded-Proto header; and the name of the pass's header.
# Variables: FIRSTHOP_HEALTH_PASS.
launcher=$1 origin=$2 path=$3 host=$4 proto=$5 pass_header=$6

printf 'GET %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: %s\r\n%s: %s\r\nConnection: close\r\n\r\n' \
  "$path" "$host" "$proto" "$pass_header" "$FIRSTHOP_HEALTH_PASS"

IFS=$(printf ' \r') code=100 location=''
while [ "$code" -lt 200 ]; do
  read -r version code reason || { echo 'the connection closed with no answer' >&2; exit 1; }
  while read -r name value && [ -n "$name" ]; do
    case $name in [Ll]ocation:) location=$value ;; esac
  done
done

case $code:$location in
  2??:*) exec "$launcher" cat >/dev/null ;;
  3??:*://*) ;;
  3??:/*) location=$origin$location ;;
  3??:?*) location=$origin${path%/*}/$location ;;
  # In wget's words, which watchdog.sh takes for an answer.
  *) echo "server returned error: $version $code $reason" >&2; exit 1 ;;
esac
# A redirect is followed without the pass.
exec "$launcher" wget -q -Y off -O /dev/null --header "Host: $host" --header "X-Forwarded-Proto: $proto" -- "$location"
