#!/bin/sh
# shellcheck shell=busybox
# Asks a replica or an accessory for its health path, and succeeds on 2xx. `nc -e` runs it with the connection as its input and output.
# It speaks HTTP itself because wget takes headers only as arguments, where other processes could read the pass.
#
# Arguments: what runs an applet (busybox's path, or `env`); the path; the Host header;
# the X-Forwarded-Proto header; and the name of the pass's header, if there is a pass.
# Variables: FIRSTHOP_HEALTH_PASS.
launcher=$1 path=$2 host=$3 proto=$4 pass_header=$5

pass=${pass_header:+$(printf '\r\n%s: %s' "$pass_header" "$FIRSTHOP_HEALTH_PASS")}
printf 'GET %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: %s%s\r\nConnection: close\r\n\r\n' "$path" "$host" "$proto" "$pass"

IFS=$(printf ' \r') code=100 location=''
while [ "$code" -lt 200 ]; do
  read -r version code reason || { echo 'the connection closed with no answer' >&2; exit 1; }
  while read -r name value && [ -n "$name" ]; do
    case $name in [Ll]ocation:) location=$value ;; esac
  done
done

case $code in
  2??) exec "$launcher" cat >/dev/null ;;
  # The query is left out, as that of a sign-in may hold a token.
  3??) advice=", a redirect to ${location%%[?#]*}. Only 2xx is healthy: let $path answer without a redirect, or set healthPath to a path that does." ;;
  *) advice='' ;;
esac
# watchdog.sh takes these words for an answer.
echo "server returned error: $version $code $reason$advice" >&2
exit 1
