#!/bin/sh
# Runs a command, and beside it deletes the reserve whenever a line arrives on the container's input. On a disk with no
# free block, attaching is the one way into a container that needs none.
#
# Arguments: the reserve's file, and the command.
reserve=$1
shift

# A job in the background would get /dev/null as its input.
exec 3<&0 </dev/null
while read -r _; do rm -f "$reserve"; done <&3 &
exec "$@" 3<&-
