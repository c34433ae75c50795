/** The steps of a scheduled backup that look after the repository. */
import { MANIFEST_FILE, TAGS } from "./format.ts";
import { NO_REPOSITORY } from "./restic.ts";
import { STATE } from "./state.ts";

/** Pruning rewrites data, so it waits for a day's worth. */
const PRUNE_AFTER_MINUTES = 23 * 60;
/** Another host of this series may still be writing a run that is younger. */
const ABANDONED_AFTER_SECONDS = 2 * 86_400;

/** Writes a line for each of the environment's snapshots: its ID, series, run and path. */
const LIST = String.raw`list_snapshots() {
  ask snapshots --json --no-lock --tag ${TAGS.owner}$FIRSTHOP_NAME >/tmp/snapshots.json || return
  sed 's/{"time":/\n/g' /tmp/snapshots.json | awk '
    function after(start) { return match($0, start "[^\"]*") ? substr($0, RSTART + length(start), RLENGTH - length(start)) : "-" }
    /"id":/ { print after("\"id\":\""), after("\"hostname\":\""), after("\"${TAGS.run}"), after("\"/") }' >/tmp/snapshots
}`;

/** Only one run goes at a time here, so a lock from one of this host's containers is a dead run's. */
const OPEN = String.raw`open_repository() {
  reach || {
    code=$?
    [ $code = ${NO_REPOSITORY} ] || fail "$(explain $code)"
    echo "There is no repository at $RESTIC_REPOSITORY, so one is made."
    ask init >/dev/null || fail "$(explain $?)"
  }
  locks=$(ask list locks --no-lock --quiet) || fail "$(explain $?)"
  [ -n "$locks" ] || return 0
  all=--remove-all
  for lock in $locks; do
    ask cat lock $lock --no-lock | sed -n 's/.*"hostname": *"\([^"]*\)".*/\1/p' | grep -qxFf ${STATE.hostnames} || all=
  done
  [ -z "$all" ] || echo "A run that was killed left its lock in the repository, so that is removed."
  ask unlock --quiet $all || fail "$(explain $?)"
}`;

/** A backup of the wrong data would become the newest, and in time push out the right ones. */
const ADMIT = String.raw`admit() {
  [ ! -e ${STATE.accepted} ] || return 0
  anyway="or \"firsthop backup $FIRSTHOP_ID --to-repository --start-over\" if this host's data is what you want."
  [ ! -e ${STATE.restoring} ] ||
    fail "A restore was cut short, so the data may be half replaced, and no backup was made. Run that restore again, $anyway"
  list_snapshots || fail "$(explain $?)"
  grep ' ${MANIFEST_FILE}$' /tmp/snapshots >/tmp/manifests || return 0
  grep -q " $series " /tmp/manifests ||
    fail "The repository has backups of $FIRSTHOP_NAME from another host, and this one was not restored from them, so no backup was made. Run \"firsthop restore $FIRSTHOP_ID --from-repository\", $anyway"
}`;

/** restic's policy decides on the manifests. A file goes once its manifest has gone, or never came. */
const TIDY = `forget_old() {
  ask forget --quiet --tag ${TAGS.owner}$FIRSTHOP_NAME --host $series --path /${MANIFEST_FILE} $FIRSTHOP_KEEP >/dev/null &&
    list_snapshots || return
  awk -v series=$series -v me=$(cat ${STATE.id}) -v long_ago=$(($(date +%s) - ${ABANDONED_AFTER_SECONDS})) '
    NR == FNR { if ($4 == "${MANIFEST_FILE}") whole[$3]; next }
    { split($3, run, "-") }
    $2 == series && !($3 in whole) && (run[2] == me || run[1] + 0 < long_ago) { print $1 }
  ' /tmp/snapshots /tmp/snapshots >/tmp/unwanted
  [ ! -s /tmp/unwanted ] || ask forget --quiet $(cat /tmp/unwanted) || return
  [ -n "$(find ${STATE.pruned} -mmin -${PRUNE_AFTER_MINUTES} 2>/dev/null)" ] || { ask prune --quiet && touch ${STATE.pruned}; }
}
tidy() { forget_old || note "Old backups were not removed. $(explain $?)"; }`;

export const UPKEEP = [LIST, OPEN, ADMIT, TIDY].join("\n");
