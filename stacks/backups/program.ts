/** The program in the backup's container, for busybox's shell. Its first argument names the function to run. */
import { IS_HELD } from "../schedules/scheduler.ts";
import { CAPTURE } from "./capture.ts";
import { CALL, PIPES } from "./pipes.ts";
import { RESTIC } from "./restic.ts";
import { EXPLAINED, STATE } from "./state.ts";
import { UPKEEP } from "./upkeep.ts";

export const PROGRAM_FILE = "/tmp/backup.sh";
const METRICS_PORT = 9464;

/** A good backup is overdue `$FIRSTHOP_PATIENCE` seconds after the last one ended, plus as long as that one took. */
const RECORDS = `write() { echo "$2" >$1.draft && sync $1.draft && mv -f $1.draft $1; }
note() { echo "Warning: $*" | tee -a /tmp/notes; }
fail() { echo "$*"; write ${STATE.problem} "$*"; exit ${EXPLAINED}; }
set_due() {
  read -r started ended _ 2>/dev/null <${STATE.good} || { ended=$(stat -c %Y ${STATE.id}); started=$ended; }
  write ${STATE.due} $((2 * ended - started + FIRSTHOP_PATIENCE))
}`;

/**
 * `back_up` runs `attempt` as a group of processes, and ends it when a migration or a restore takes the hold. It shows its
 * own pipe first and looks at the other second, as the holder does, so the two cannot both go on.
 */
const RUN = `attempt() {
  started=$(date +%s) total=0 added=0 parts= volumes=
  run=$started-$(cat ${STATE.id}) series=$(cat ${STATE.series})
  : >/tmp/notes
  rm -rf ${STATE.scratch}; mkdir ${STATE.scratch} || fail "The host's disk is full, so no backup was made."
  open_repository
  admit
  eval "$FIRSTHOP_STEPS"
  manifest
  write ${STATE.good} "$started $(date +%s) $total $added"
  rm -f ${STATE.accepted} ${STATE.restoring}
  set_due
}
end_attempt() {
  kill -TERM -$1 2>/dev/null
  for try in $(seq 50); do kill -0 -$1 2>/dev/null || break; sleep 0.2; done
  kill -KILL -$1 2>/dev/null
}
back_up() {
  umask 077
  while :; do
    exec 9<>${STATE.reading}
    if ! is_held ${STATE.hold}; then
      setsid sh $self attempt &
      group=$!
      while sleep 0.2 && [ -e /proc/$group ] && ! is_held ${STATE.hold}; do :; done
      [ -e /proc/$group ] || break
      end_attempt $group
    fi
    exec 9>&-
    echo "Giving way to a migration or a restore. The backup starts once that has ended."
    while is_held ${STATE.hold}; do sleep 1; done
  done
  exec 9>&-
  wait $group; code=$?
  series=$(cat ${STATE.series})
  [ $code != 0 ] || { tidy; write ${STATE.notes} "$(cat /tmp/notes)"; }
  rm -rf ${STATE.scratch}/*
  exit $code
}`;

const METRICS = String.raw`gauge() { [ -z "$2" ] || printf '# HELP firsthop_backup_%s %s\n# TYPE firsthop_backup_%s gauge\nfirsthop_backup_%s %s\n' $1 "$3" $1 $1 $2; }
metrics() {
  for each in $(seq 100); do read -r -t 2 -n 4096 line && [ -n "$(printf %s "$line" | tr -d '\r')" ] || break; done
  read -r started ended total added 2>/dev/null <${STATE.good}
  printf 'HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n'
  gauge due_timestamp_seconds "$(cat ${STATE.due})" 'When the next good backup is overdue.'
  [ -n "$ended" ] || return 0
  gauge last_success_timestamp_seconds $started 'When the last good backup began.'
  gauge duration_seconds $((ended - started)) 'How long it took.'
  gauge size_bytes $total 'How much it holds.'
  gauge uploaded_bytes $added 'How much of that had to be uploaded.'
}`;

/** `start MARK TIMETABLE SCHEDULER…` readies the volumes, and becomes the scheduler. */
const START = String.raw`start() {
  mkdir -p ${STATE.runs}
  for pipe in ${STATE.hold} ${STATE.reading}; do [ -p $pipe ] || mkfifo $pipe; done
  for each in ${PIPES}/*; do [ ! -d $each ] || [ -p $each/request ] || mkfifo -m 666 $each/request; done
  [ -s ${STATE.id} ] || write ${STATE.id} $(head -c 32 /dev/urandom | sha256sum | cut -c 1-12)
  [ -s ${STATE.series} ] || write ${STATE.series} $(cat ${STATE.id})
  grep -qsxF $(hostname) ${STATE.hostnames} || hostname >>${STATE.hostnames}
  set_due
  write ${STATE.runs}.serving "$(printf '%s\n%s\n%s\n-' $(hostname) "$1" "$2")"
  nc -ll -p ${METRICS_PORT} -e sh $self metrics &
  shift 2
  exec "$@"
}`;

export const PROGRAM = [
  `self=${PROGRAM_FILE}`,
  ...[IS_HELD, RESTIC, CALL, RECORDS, CAPTURE, UPKEEP, RUN, METRICS, START],
  '"$@"',
].join("\n");

/** Its arguments are busybox, the program, and those of `start`. The image's own tools may be fewer, or other ones. */
export const INSTALL = `$0 mkdir -p /tmp/bin && $0 --install -s /tmp/bin && printf '%s\\n' "$1" >${PROGRAM_FILE} || exit
shift; export PATH=/tmp/bin:$PATH
exec sh ${PROGRAM_FILE} start "$@"`;
