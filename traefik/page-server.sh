#!/bin/sh
# Starts the web server of the maintenance pages.
#
#   start PROGRAM DIRECTORY ADDRESS             unless it is listening already
#   resume PROGRAM DIRECTORY ADDRESS COMMAND…   as the edge starts, and then runs the command. On a full disk, `start` may not run
#
# PROGRAM is a busybox, and DIRECTORY has the pages.
action=$1 program=$2 directory=$3 address=$4
shift 4

# httpd puts itself in the background once it listens. It gets none of the edge's secrets.
serve() { env -i "$program" httpd -p "$address" -h "$directory" </dev/null >/dev/null; }

case $action in
  start)
    mkdir -p "$directory"
    netstat -ltn | grep -qF " $address " || serve
    ;;
  resume)
    if [ -x "$program" ] && [ -d "$directory" ]; then serve; fi
    exec "$@"
    ;;
esac
