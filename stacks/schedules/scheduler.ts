/**
 * The script that is process 1 in a schedule's container. It needs nothing but busybox.
 *
 * The schedulers of all releases share a volume, which has for each schedule:
 *
 * - `NAME.serving`, which the switch writes: the host name of the one scheduler that may run jobs, a mark that
 *   changes with the cron line or the zone, the timetable, and the image's entry point. One to a line.
 * - `NAME/through`: the mark, and the minute up to which every tick is dealt with.
 * - `NAME/running`: the mark, the minute after which ticks were missed, the tick, and the start in seconds. It becomes `NAME/last`,
 *   with the end, the exit code and the outcome.
 * - `NAME/lock.*`: named pipes. Not every busybox has flock, but the kernel knows if a pipe is open, too.
 */
import { LAST_TICK_AWK } from "./timetable.ts";

export const SCHEDULES_DIRECTORY = "/.firsthop-schedules";
/** The container's own, and gone at a restart. Unlike /tmp, no job tidies it up. */
export const SCRATCH_PREFIX = "/dev/shm/.firsthop";

/** A tick that no scheduler was there for still runs this much later. */
export const CATCH_UP_MINUTES = 60;
/** A clock that goes back by more was wrong. To wait for it could take years. */
export const CORRECTION_MINUTES = 180;

export const OUTCOMES = ["succeeded", "failed", "timed out", "was cut short"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** Defines `is_held PIPE`. A pipe that nobody has open for writing is at its end, and so ready to be read. */
export const IS_HELD = `is_held() { (exec 3<>"$1" 4<"$1" 3>&-; ! read -t 0 <&4) 2>/dev/null; }`;

/** Prints the processes that descend from `root` outside its session: the job, and whatever that left behind. */
const JOB_PROCESSES_AWK = `{ pid = $1; sub(/.*[)] /, ""); parent[pid] = $2; session[pid] = $4 }
END {
  for (pid in session) {
    for (above = parent[pid]; above != root && above in parent; above = parent[above]) {}
    if (above == root && session[pid] != session[root]) print pid
  }
}`;

/** Lets a template hold the shell's own expansions. */
const $ = "$";

/**
 * Its arguments: busybox; the schedule's path on the volume; the scratch prefix; the seconds that a job has in all,
 * after a stop, and from SIGTERM to SIGKILL; "image" to go through the image's entry point; and the command.
 * Its variables start with an underscore, so as not to change the job's.
 */
export const SCHEDULER = String.raw`_b=$1 _state=$2 _scratch=$3 _through_entrypoint=$7
# In hundredths of a second, by the uptime, which no setting of the clock changes.
_timeout=$(($4 * 100)) _drain=$(($5 * 100)) _grace=$(($6 * 100))
shift 7
exec 2>&1
trap '_stopping=1' TERM INT
_me=$($_b hostname) _stopping= _looked= _dropped= _count=0
${IS_HELD}
say() { echo "firsthop: $*"; }
beat() {
  IFS='. ' read _whole _part _rest </proc/uptime
  _uptime=$((_whole * 100 + 1$_part - 100))
  echo $_whole 1<>"$_scratch-beat"
}
read_clock() { _second=$($_b date +%s); _minute=$((_second / 60)); }
save() {
  (umask 22; echo "$2" >"$_state/draft.$_me") && $_b sync "$_state/draft.$_me" &&
    $_b mv -f "$_state/draft.$_me" "$_state/$1" && $_b sync "$_state"
}
is_serving() {
  { read -r _host; read -r _mark; read -r _timetable; read -r _entrypoint; } 2>/dev/null <"$_state.serving" &&
    [ "$_host" = "$_me" ]
}

# Shows its own pipe first and looks at the others second, so two cannot both get through.
lock() {
  read _id </proc/sys/kernel/random/uuid
  _lock=$_state/lock.$_id _refusal='it could not be recorded, perhaps as the disk is full'
  $_b mkfifo -m 666 "$_state/new.$_id" || return
  exec 9<>"$_state/new.$_id"
  $_b mv "$_state/new.$_id" "$_lock" || { unlock; return 1; }
  for _other in "$_state"/lock.*; do
    [ "$_other" != "$_lock" ] || continue
    if is_held "$_other"; then _refusal='another is still going'; unlock; return 1; fi
    $_b rm -f "$_other"
  done
  [ ! -e "$_state/running" ] || $_b mv -f "$_state/running" "$_state/last"
  is_serving && read_progress || { unlock; return 1; }
}
unlock() { $_b rm -f "$_lock"; exec 9>&-; }

# A timetable that is new starts now.
read_progress() {
  read_clock
  _known= _through=0
  read -r _known _through 2>/dev/null <"$_state/through"
  case $_through in '' | *[!0-9]*) _known= _through=0 ;; esac
  if [ $_through -gt $((_minute + ${CORRECTION_MINUTES})) ]; then _through=$_minute
  elif [ "$_known" = "$_mark" ]; then return 0
  fi
  advance $_minute
}
advance() { [ $_through -ge $1 ] || _through=$1; save through "$_mark $_through"; }

job_processes() { $_b cat /proc/[0-9]*/stat 2>/dev/null | $_b awk -v root=$$ '${JOB_PROCESSES_AWK}'; }
signal_job() { _found=$(job_processes); [ -n "$_found" ] && { kill -$1 $_found 2>/dev/null || :; }; }
pause() { $_b sleep 1; beat; return 0; }
take_request() {
  for _request in "$_scratch"-run.*; do
    [ -e "$_request" ] && $_b rm "$_request" 2>/dev/null && _asked=${$}{_request##*.} && return
  done
  return 1
}
refuse_requests() { while take_request; do say "run $_asked was refused: $1"; done; }

# run NAME RECORD COMMAND…, with the lock.
run() {
  _name=$1 _record="$_mark $2 $_second"
  shift 2
  save running "$_record" || { say "run $_name was refused: $_refusal"; return; }
  say "run $_name started"
  [ "$_through_entrypoint" != image ] || eval "set -- $_entrypoint \"\$@\""
  eval "set -- $_dropped \"\$_b\" setsid \"\$@\""
  $_b env "$@" </dev/null &
  _job=$! _outcome= _cut_at=
  beat
  _began=$_uptime
  while [ -z "$_outcome" ] && pause && [ -e /proc/$_job ]; do
    refuse_requests "another is still going"
    [ -z "$_stopping" ] || [ -n "$_cut_at" ] || _cut_at=$((_uptime + _drain))
    [ -z "$_cut_at" ] || [ $_uptime -lt $_cut_at ] || _outcome='was cut short'
    [ $((_uptime - _began)) -lt $_timeout ] || _outcome='timed out'
  done
  if [ -n "$_outcome" ] && signal_job TERM; then
    _kill_at=$((_uptime + _grace))
    while [ $_uptime -lt $_kill_at ] && signal_job 0; do pause; done
  fi
  _tries=0
  while signal_job KILL && [ $((_tries += 1)) -lt 50 ]; do $_b sleep 0.1; done
  _code=137
  [ -e /proc/$_job ] || { wait $_job 2>/dev/null; _code=$?; }
  [ -n "$_outcome" ] || { [ $_code = 0 ] && _outcome=succeeded || _outcome=failed; }

  read_clock
  advance $((_minute - 1))
  save running "$_record $_second $_code $_outcome"
  $_b mv -f "$_state/running" "$_state/last"
  # The job may not have ended its last line.
  echo
  say "run $_name $_outcome after $(((_uptime - _began) / 100)) s, with exit code $_code"
  [ $_tries -lt 50 ] || { say "some of its processes would not end, so the container restarts"; exit 1; }
}

# The tick is written down before its job starts, so it never runs twice.
run_if_due() {
  _before=$_through
  # Ticks that were missed go with the run that ends the gap, and with no later one.
  [ "$_looked" != $((_minute - 1)) ] || _before=$_minute
  _looked=$_minute _from=$((_minute - ${CATCH_UP_MINUTES} - 1))
  [ $_from -gt $_through ] || _from=$_through
  _tick=$(TZ=UTC0 $_b awk '${LAST_TICK_AWK}' "$_timetable" $_from $_minute) || _looked=
  [ -n "$_tick" ] || return
  advance $_tick || { _looked=; return; }
  run "$($_b date -u -d @$((_tick * 60)) +%Y-%m-%dT%H:%MZ)" "$_before $_tick" "$@"
}

# Before 1.37, busybox's shell drops variables with a dot or a dash in their names.
while IFS= read -r -d '' _variable; do
  case ${$}{_variable%%=*} in *[.-]*)
    $_b awk 'BEGIN { exit !(ARGV[1] in ENVIRON) }' "${$}{_variable%%=*}" && continue
    eval "_kept$((_count += 1))=\$_variable"
    _dropped="$_dropped \"\$_kept$_count\"" ;;
  esac
done </proc/$$/environ

beat
while [ -z "$_stopping" ]; do
  if is_serving; then
    read_clock
    if [ $_minute != "$_looked" ] && lock; then run_if_due "$@"; unlock
    elif take_request; then
      if lock; then run "$_asked" "$_minute $_minute" "$@"; unlock
      else say "run $_asked was refused: $_refusal"
      fi
    fi
  else refuse_requests "this release is not the serving one"
  fi
  [ -n "$_stopping" ] || pause
done
refuse_requests "its container is stopping"`;

/** Passes while the scheduler goes round. Its argument is the scratch prefix. */
export const IS_BEATING = `IFS=. read now rest </proc/uptime; read beat <"$0-beat" && [ $((now - beat)) -lt 60 ]`;
