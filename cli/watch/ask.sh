#!/bin/sh
# shellcheck shell=busybox
# Runs in the edge. Asks replicas for a path, in turn, and prints the status of each answer on a line.
# It speaks HTTP itself because wget would follow a redirect.
#
# Arguments: how often to ask; the path; the Host header; the X-Forwarded-Proto header; then each replica's host:port.
times=$1 path=$2 host=$3 proto=$4
shift 4

while [ $((times -= 1)) -ge 0 ]; do
  replica=$1
  shift
  set -- "$@" "$replica"
  # shellcheck disable=SC2016 # The inner shell has the connection as its input and output, and its own arguments.
  nc -w 2 "${replica%:*}" "${replica##*:}" -e env sh -c '
    printf "GET %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: %s\r\n" "$0" "$1" "$2"
    printf "Accept: text/html,*/*\r\nUser-Agent: firsthop-deploy\r\nConnection: close\r\n\r\n"
    status=100
    while [ "$status" -lt 200 ]; do
      read -r -t 10 _ status _ || status=599
      status=${status%"${status#???}"}
      while read -r -t 1 header && [ ${#header} -gt 1 ]; do :; done
    done
    echo "$status" >&2' "$path" "$host" "$proto" 2>&1
done
