#!/bin/sh
# shellcheck shell=busybox
# Defines a function for the script that is loaded after this one.

# is_held PIPE succeeds while a process has the named pipe open for writing. A pipe with no writer is at its end,
# and so ready to be read. Not every busybox has flock.
# shellcheck disable=SC2094 # Opening the pipe for writing first keeps the opening for reading from blocking.
is_held() { (exec 3<>"$1" 4<"$1" 3>&-; ! read -r -t 0 <&4) 2>/dev/null; }
