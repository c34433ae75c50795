#!/bin/sh
# Serves the kept assets. It runs in the tools' image.
#
# Arguments:
#   1   the folder to serve
#   2   the port
#   3…  the lines of httpd's configuration
set -eu
directory=$1 port=$2
shift 2

printf '%s\n' "$@" >/tmp/httpd.conf
exec httpd -f -p "$port" -h "$directory" -c /tmp/httpd.conf
