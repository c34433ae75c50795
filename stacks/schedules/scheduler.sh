#!/bin/sh
# shellcheck shell=busybox
# Process 1 of a schedule's container. It runs the job at each tick and on request, and needs nothing but busybox.
# is-held.sh and flush.sh are loaded before it, and scheduler.ts describes the records that it keeps.
#
# Arguments:
#   1   the text of last-tick.awk
#   2   busybox's path
#   3   the schedule's folder on the volume
#   4   the prefix of the scratch files: PREFIX-beat is its heartbeat, and PREFIX-run.ID asks for a run
#   5   the seconds that a job has in all
#   6   the seconds that a job has once the container is told to stop
#   7   the seconds from SIGTERM to SIGKILL
#   8   "image" to run the job through the image's entry point, or else "own"
#   9…  the job's command
#
# SIGUSR1 makes it exit once its job has ended. SIGTERM does too, but gives the job only the time in argument 6.
#
# Its variables start with an underscore, so as not to change those that the job inherits.
_last_tick_awk=$1 _busybox=$2 _state=$3 _scratch=$4 _entrypoint_source=$8
# In hundredths of a second, by the uptime, which no setting of the clock changes.
_timeout=$(($5 * 100)) _drain=$(($6 * 100)) _grace=$(($7 * 100))
shift 8

# A tick that no scheduler was there for still runs this much later.
_catch_up_minutes=60
# A clock that goes back by more than this was wrong. To wait for it could take years.
_correction_minutes=180

exec 2>&1
trap '_stopping=1' TERM INT
trap '_finishing=1' USR1
_hostname=$("$_busybox" hostname) _stopping='' _finishing='' _checked_minute='' _dropped_variables='' _count=0

log() { echo "firsthop: $*"; }

heartbeat() {
  IFS='. ' read -r _whole _hundredths _rest </proc/uptime
  # The 1 in front keeps 08 and 09 from being read as octal.
  _hundredths=1$_hundredths
  _uptime=$((_whole * 100 + _hundredths - 100))
  # Without truncating, so that the health check never finds it empty.
  echo "$_whole" 1<>"$_scratch-beat"
}

pause() {
  "$_busybox" sleep 1
  heartbeat
  return 0
}

read_clock() {
  _second=$("$_busybox" date +%s)
  _minute=$((_second / 60))
}

# save FILE LINE replaces a record, atomically and durably.
save() {
  _draft=$_state/draft.$_hostname
  (umask 22 && echo "$2" >"$_draft") && flush "$_busybox" "$_draft" &&
    "$_busybox" mv -f "$_draft" "$_state/$1" && flush "$_busybox" "$_state"
}

is_serving() {
  { read -r _host; read -r _mark; read -r _timetable; read -r _entrypoint; } 2>/dev/null <"$_state.serving" &&
    [ "$_host" = "$_hostname" ]
}

# A scheduler shows its own pipe first and looks at the others second, so two cannot both get the lock.
lock() {
  read -r _id </proc/sys/kernel/random/uuid
  _lock=$_state/lock.$_id _refusal='it could not be recorded, perhaps as the disk is full'
  "$_busybox" mkfifo -m 666 "$_state/new.$_id" || return
  exec 9<>"$_state/new.$_id"
  "$_busybox" mv "$_state/new.$_id" "$_lock" || { unlock; return 1; }
  for _other in "$_state"/lock.*; do
    [ "$_other" != "$_lock" ] || continue
    if is_held "$_other"; then
      _refusal='another is still going'
      unlock
      return 1
    fi
    "$_busybox" rm -f "$_other"
  done
  [ ! -e "$_state/running" ] || "$_busybox" mv -f "$_state/running" "$_state/last"
  { is_serving && read_progress; } || { unlock; return 1; }
}

unlock() {
  "$_busybox" rm -f "$_lock"
  exec 9>&-
}

# Sets _through. A timetable that is new starts now.
read_progress() {
  read_clock
  _known_mark='' _through=0
  read -r _known_mark _through 2>/dev/null <"$_state/through"
  case $_through in '' | *[!0-9]*) _known_mark='' _through=0 ;; esac
  if [ "$_through" -gt $((_minute + _correction_minutes)) ]; then
    _through=$_minute
  elif [ "$_known_mark" = "$_mark" ]; then
    return 0
  fi
  advance "$_minute"
}

# advance MINUTE records that every tick up to that minute is dealt with.
advance() {
  [ "$_through" -ge "$1" ] || _through=$1
  save through "$_mark $_through"
}

# Prints the processes that descend from this one outside its session: the job, and whatever that left behind.
job_processes() {
  # shellcheck disable=SC2016 # The program is awk's.
  "$_busybox" cat /proc/[0-9]*/stat 2>/dev/null | "$_busybox" awk -v root=$$ '
    { pid = $1; sub(/.*[)] /, ""); parent[pid] = $2; session[pid] = $4 }
    END {
      for (pid in session) {
        for (above = parent[pid]; above != root && above in parent; above = parent[above]) {}
        if (above == root && session[pid] != session[root]) print pid
      }
    }'
}

# signal_job SIGNAL fails if the job has no process left.
signal_job() {
  _pids=$(job_processes)
  [ -n "$_pids" ] || return 1
  # shellcheck disable=SC2086 # One word for each process.
  kill "-$1" $_pids 2>/dev/null || :
}

# Sets _request_id. Removing the file takes the request, so it cannot also be withdrawn.
take_request() {
  for _request in "$_scratch"-run.*; do
    [ -e "$_request" ] && "$_busybox" rm "$_request" 2>/dev/null && _request_id=${_request##*.} && return
  done
  return 1
}

refuse_requests() {
  while take_request; do log "run $_request_id was refused: $1"; done
}

# run NAME "AFTER TICK" COMMAND… runs the job and records it. The caller holds the lock.
run() {
  _name=$1 _record="$_mark $2 $_second"
  shift 2
  save running "$_record" || { log "run $_name was refused: $_refusal"; return; }
  log "run $_name started"
  [ "$_entrypoint_source" != image ] || eval "set -- $_entrypoint \"\$@\""
  eval "set -- $_dropped_variables \"\$_busybox\" setsid \"\$@\""
  "$_busybox" env "$@" </dev/null &
  _job=$! _outcome='' _cut_at=''
  heartbeat
  _began=$_uptime
  while [ -z "$_outcome" ] && pause && [ -e "/proc/$_job" ]; do
    refuse_requests "another is still going"
    [ -z "$_stopping" ] || [ -n "$_cut_at" ] || _cut_at=$((_uptime + _drain))
    [ -z "$_cut_at" ] || [ "$_uptime" -lt "$_cut_at" ] || _outcome='was cut short'
    [ $((_uptime - _began)) -lt "$_timeout" ] || _outcome='timed out'
  done

  if [ -n "$_outcome" ] && signal_job TERM; then
    _kill_at=$((_uptime + _grace))
    while [ "$_uptime" -lt "$_kill_at" ] && signal_job 0; do pause; done
  fi
  _tries=0
  while signal_job KILL && [ $((_tries += 1)) -lt 50 ]; do "$_busybox" sleep 0.1; done
  _code=137
  [ -e "/proc/$_job" ] || { wait "$_job" 2>/dev/null; _code=$?; }
  if [ -z "$_outcome" ]; then
    if [ "$_code" = 0 ]; then _outcome=succeeded; else _outcome=failed; fi
  fi

  read_clock
  advance $((_minute - 1))
  save running "$_record $_second $_code $_outcome"
  "$_busybox" mv -f "$_state/running" "$_state/last"
  # The job may not have ended its last line.
  echo
  log "run $_name $_outcome after $(((_uptime - _began) / 100)) s, with exit code $_code"
  [ "$_tries" -lt 50 ] || { log "some of its processes would not end, so the container restarts"; exit 1; }
}

# The tick is written down before its job starts, so it never runs twice.
run_if_due() {
  _missed_after=$_through
  # Ticks that were missed go with the run that ends the gap, and with no later one.
  [ "$_checked_minute" != $((_minute - 1)) ] || _missed_after=$_minute
  _checked_minute=$_minute _from=$((_minute - _catch_up_minutes - 1))
  [ "$_from" -gt "$_through" ] || _from=$_through
  _tick=$(TZ=UTC0 "$_busybox" awk "$_last_tick_awk" "$_timetable" "$_from" "$_minute") || _checked_minute=''
  [ -n "$_tick" ] || return
  advance "$_tick" || { _checked_minute=''; return; }
  run "$("$_busybox" date -u -d "@$((_tick * 60))" +%Y-%m-%dT%H:%MZ)" "$_missed_after $_tick" "$@"
}

# Before 1.37, busybox's shell drops variables with a dot or a dash in their names. `run` hands them to the job.
# shellcheck disable=SC3045 # busybox has read -d.
while IFS='' read -r -d '' _variable; do
  case ${_variable%%=*} in
    *[.-]*)
      "$_busybox" awk 'BEGIN { exit !(ARGV[1] in ENVIRON) }' "${_variable%%=*}" && continue
      eval "_kept$((_count += 1))=\$_variable"
      _dropped_variables="$_dropped_variables \"\$_kept$_count\""
      ;;
  esac
done </proc/$$/environ

heartbeat
while [ -z "$_stopping$_finishing" ]; do
  if is_serving; then
    read_clock
    if [ "$_minute" != "$_checked_minute" ] && lock; then
      run_if_due "$@"
      unlock
    elif take_request; then
      if lock; then
        run "$_request_id" "$_minute $_minute" "$@"
        unlock
      else
        log "run $_request_id was refused: $_refusal"
      fi
    fi
  else
    refuse_requests "this release is not the serving one"
  fi
  [ -n "$_stopping$_finishing" ] || pause
done
refuse_requests "its container is stopping"
