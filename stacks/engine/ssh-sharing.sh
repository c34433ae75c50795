#!/bin/sh
# Succeeds if the ssh that runs it may use a master connection. ssh's config runs it for each master in turn.
# Each master has a queue: ssh processes append their IDs, which orders them without a lock. "-ID" leaves it.
#
# Arguments: the folder of the masters' sockets; a key for the engine and its credentials; the master's number, from 1;
# and how many sessions one master may carry.
folder=$1 master=$1/$2-$3 previous=$1/$2-$(($3 - 1)) seats=$4
queue=$master.queue
umask 077
[ -d "$folder" ] || mkdir "$folder" 2>/dev/null
# shellcheck disable=SC3067 # dash, bash and busybox all have -O.
[ -O "$folder" ] && [ ! -L "$folder" ] || exit 1

lists() { case " $1" in *" $2 "*) ;; *) return 1 ;; esac; }
read_queue() { entries=''; [ ! -f "$1" ] || read -r entries <"$1"; entries="$entries "; }
is_running() {
  kill -0 "$1" 2>/dev/null || return 1
  [ -d /proc/self ] || return 0
  read -r _ name state _ 2>/dev/null <"/proc/$1/stat" && [ "$name" = "(ssh)" ] && [ "$state" != Z ]
}
is_up() {
  for socket in "$master"-*.s; do
    [ -S "$socket" ] && ssh -F /dev/null -S "$socket" -O check master 2>/dev/null && return 0
  done
  return 1
}
count_ahead() {
  ahead=0
  read_queue "$queue"
  for pid in $entries; do
    case $pid in "$PPID") break ;; -*) continue ;; esac
    if is_running "$pid" && ! lists "$entries" "-$pid"; then ahead=$((ahead + 1)); fi
  done
}

# ssh runs this for each master in turn, and all over again if its config asks for a second pass.
if [ "$3" -gt 1 ]; then
  read_queue "$previous.queue"
  lists "$entries" "-$PPID" || exit 1
fi
is_up || find "$queue" -mmin +1 -delete 2>/dev/null
read_queue "$queue"
lists "$entries" "$PPID" && exit 1

printf '%s ' "$PPID" >>"$queue"
count_ahead
if [ "$ahead" -ge "$seats" ]; then
  printf '%s ' "-$PPID" >>"$queue"
  exit 1
fi

# The first in the queue logs in, and becomes the master.
waits=0
while [ "$ahead" -gt 0 ] && [ "$waits" -lt 200 ] && ! is_up; do
  sleep 0.1
  waits=$((waits + 1))
  count_ahead
done
exit 0
