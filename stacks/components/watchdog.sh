#!/bin/sh
# shellcheck shell=busybox
# A replica's health check on one host. It runs the health request, and passes on its output and exit code.
# It also restarts an app that has stopped answering, since Docker restarts only one that exits.
#
# Arguments:
#   1   busybox's path
#   2   the app's port
#   3   the Host header
#   4   a path that the app answers without a store
#   5   the name of the pass's header
#   6   the seconds that the app has to start
#   7   "shared" if other replicas can take this one's requests, or else "alone"
#   8   the line to leave in the container's log at a restart
#   9…  the health request, as arguments for busybox
# Variables: FIRSTHOP_HEALTH_PASS.
busybox=$1 port=$2 host=$3 alive_path=$4 pass_header=$5 start_seconds=$6 traffic=$7 notice=$8
shift 8

# Counted from the first check that gets no answer. Checks are 15 s apart, so the silence has lasted about a minute.
restart_after_seconds=55
# Not sooner, because an app that was only busy has to work through the connections that filled its backlog.
fill_backlog_after_seconds=10
# Holds the uptime of the first check that the app has not answered.
silent_file=/tmp/.firsthop-silent
# Is there once the app has been healthy.
started_file=/tmp/.firsthop-started

# Any answer, however late, ends the silence.
probe_liveness() {
  # shellcheck disable=SC2016 # The inner shell has the connection as its input and output, and its own arguments.
  "$busybox" nc -w $restart_after_seconds 127.0.0.1 "$port" -e "$busybox" sh -c '
    printf "HEAD %s HTTP/1.0\r\nHost: %s\r\n%s: %s\r\n\r\n" "$1" "$2" "$3" "$FIRSTHOP_HEALTH_PASS"
    read -t "$4" -n 1 _ && "$0" rm -f "$5"' \
    "$busybox" "$alive_path" "$host" "$pass_header" $restart_after_seconds $silent_file
}

is_stopped() { "$busybox" grep -qs '^State:.T' /proc/[0-9]*/status; }

# After each reload Traefik takes every replica for healthy, and the kernel accepts connections for a frozen one.
# With the listen backlog full, Traefik cannot connect, and tries another replica.
fill_backlog() {
  [ "$traffic" = shared ] || return
  "$busybox" netstat -ltn | "$busybox" grep -q "^tcp6* *[1-9].*:$port " || return
  while [ -e $silent_file ] && "$busybox" nc -w 1 127.0.0.1 "$port" -e "$busybox" true; do :; done
}

restart() {
  echo "$notice" >/proc/1/fd/2
  kill -KILL -1
  kill -CONT 1
}

# Takes over unless the app answers within two seconds. It runs in the background, to outlive Docker's time-out.
watch() {
  exec </dev/null >/dev/null 2>&1
  "$busybox" sleep 2
  read -r since <$silent_file || return
  probe_liveness &
  seconds=$((now + 2 - since))
  [ -e $started_file ] || seconds=$((seconds - start_seconds))
  if [ $seconds -ge $restart_after_seconds ]; then
    restart
  elif [ $seconds -ge $fill_backlog_after_seconds ] || is_stopped; then
    fill_backlog
  elif [ $seconds -ge 0 ]; then
    # The next check would come too late for this.
    "$busybox" sleep $((fill_backlog_after_seconds - seconds))
    read -r still_since <$silent_file && [ "$still_since" = "$since" ] && fill_backlog
  fi
}

# The clock is read before the request, so that a pause of the container in between does not count as silence.
IFS=. read -r now _ </proc/uptime
[ -s $silent_file ] || echo "$now" >$silent_file
watch &
output=$("$busybox" timeout 6 "$busybox" "$@" 2>&1)
code=$?
case $code:$output in
  0:* | *'server returned error'*)
    kill $! 2>/dev/null
    "$busybox" rm -f $silent_file
    ;;
esac
[ $code != 0 ] || [ -e $started_file ] || "$busybox" touch $started_file
# The official busybox's nc fails in silence when it cannot connect.
[ "$code:$output" != 1: ] || output="Connection refused, or not accepted in time, on port $port"
printf %s "$output"
exit $code
