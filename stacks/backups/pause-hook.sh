#!/bin/sh
# Nothing of firsthop's runs in a user's container but its health check. So the check starts pause.sh if that is not
# running, and ends any pause that an earlier one was killed in.
#
# Arguments: busybox; the text of pause.sh; its pipe and its limit; then the health check itself.
b=$1 script=$2 pipe=$3 limit=$4 pid_file=/dev/shm/.firsthop-pauser
shift 4
{ read -r pid <$pid_file; } 2>/dev/null
if [ -p "$pipe" ] && ! { [ -n "$pid" ] && [ -e "/proc/$pid/exe" ]; }; then
  [ -z "$pid" ] || kill -CONT -1 2>/dev/null
  "$b" setsid "$b" sh -c "$script" pause "$b" "$pipe" "$limit" </dev/null >/dev/null 2>&1 &
  echo $! >$pid_file
fi
exec "$b" env "$@"
