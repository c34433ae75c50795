#!/bin/sh
# shellcheck shell=busybox
# Defines a function for the script that is loaded after this one.

# is_held PIPE succeeds while a process has the named pipe open for writing. A pipe with no writer is at its end,
# and so ready to be read. Not every busybox has flock.
# The pipe is first opened for writing too, so that opening it for reading does not block.
# shellcheck disable=SC2094,SC3045 # busybox has read -t.
is_held() { (exec 3<>"$1" 4<"$1" 3>&-; ! read -r -t 0 <&4) 2>/dev/null; }
