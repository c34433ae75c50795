/**
 * The steps of a scheduled backup that copy data. Each streams one file into a snapshot of its own, and adds to the
 * manifest. restic makes no snapshot of a command that fails.
 */
import { POSTGRES } from "../../postgres/config.ts";
import { ROW_TOO_LARGE, TURNS_GIVEN } from "../../postgres/dump.ts";
import { EDGE } from "../../traefik/layout.ts";
import { databaseFile, FILES, MANIFEST_FILE, MANIFEST_VERSION, TAGS, volumeFile } from "./format.ts";
import { GAVE_WAY } from "./readers.ts";
import { STATE } from "./state.ts";
import {
  AT_ONE_GO,
  BATCH,
  DISTURBED,
  IN_BATCHES,
  LONGEST_PAUSE_MS,
  MEASURES,
  SCRATCH,
} from "./volume-scripts.ts";

/** Each volume is mounted in here, under its place in the description. */
export const VOLUMES = "/volumes";

const QUIET_TRIES = 3;

const quoted = (script: string) => `'${script.replaceAll(SCRATCH, STATE.scratch).replaceAll("'", "'\\''")}'`;

/** `store FILE COMMAND…` sets `digest`. If the command fails it returns that exit code, and if restic does, the run ends. */
const STORE = String.raw`summed() {
  set -o pipefail
  { { "$@" 2>/tmp/source-said 3>&-; echo $? >/tmp/source-code; } | tee /dev/fd/3 | sha256sum >/tmp/sum; } 3>&1 &&
    [ "$(cat /tmp/source-code)" = 0 ]
}
figure() { grep -oE "\"$1\":[0-9]+" /tmp/summary | tail -n 1 | cut -d: -f2; }
store() {
  file=$1; shift
  echo 1 >/tmp/source-code
  ask backup --json --quiet --force --retry-lock 1m --host $series --tag ${TAGS.owner}$FIRSTHOP_NAME,${TAGS.run}$run \
    --stdin-filename $file --stdin-from-command -- sh $self summed "$@" >/tmp/summary || {
    code=$?
    mentions 'command failed' && ! mentions 'Save[(]' || fail "$(explain $code)"
    code=$(cat /tmp/source-code); return $((code ? code : 1))
  }
  size=$(figure total_bytes_processed) sent=$(figure data_added_packed)
  total=$((total + size)) added=$((added + sent))
  digest="\"bytes\":$size,\"sha256\":\"$(cut -c 1-64 /tmp/sum)\""
  echo "$file: $size bytes, of which $sent were uploaded"
}
unread() { tidy; fail "$1 could not be read, so no backup was made: $(tail -n 3 /tmp/source-said | tr '\n' ' ' | cut -c 1-400)"; }`;

const STORES = String.raw`valkey() {
  store ${FILES.valkey} call valkey dump || unread Valkey
  parts="$parts,\"valkey\":{$digest}"
}
database() {
  for verb in ${"dump-giving-way ".repeat(TURNS_GIVEN)}dump; do
    store $1 call postgres "$verb $2" && break
    code=$?
    ! grep -q 'out of memory' /tmp/source-said || echo '${ROW_TOO_LARGE}' >/tmp/source-said
    [ $code = ${GAVE_WAY} ] || unread Postgres
    echo "The dump gave way to a change to a table, which had queries queued behind it. It starts again."
  done
}
postgres() {
  call postgres facts >/tmp/facts 2>/tmp/source-said || unread Postgres
  number=0 others=
  for name in $(sed 1d /tmp/facts); do
    number=$((number + 1))
    database ${databaseFile("$number")} $(echo $name | cut -d, -f1)
    others="$others,{$digest,\"name\":$(echo $name | cut -d, -f2 | base64 -d)}"
  done
  database ${FILES.postgres} ${POSTGRES.database}
  parts="$parts,\"postgres\":{$digest,\"databases\":[$(printf %s "$others" | cut -c 2-)],$(head -n 1 /tmp/facts | cut -c 2-)"
}`;

/** Traefik rewrites the file in place, so a reading may catch half of it. */
const CERTIFICATES = String.raw`certificates() {
  [ -s ${EDGE.acmeFile} ] || return 0
  for try in 1 2 3 4 5; do
    cp ${EDGE.acmeFile} /tmp/acme; sleep 0.3
    ! cmp -s ${EDGE.acmeFile} /tmp/acme || break
  done
  domains=$(tr -d ' \n' </tmp/acme | grep -oE '"domain":[{][^}]*[}]' | grep -oE '"[^"]*"' | grep -vxE '"(domain|main|sans)"' | tr '\n' ,)
  [ -n "$domains" ] || return 0
  store ${FILES.certificates} cat /tmp/acme || unread "The certificates"
  parts="$parts,\"certificates\":{$digest,\"domains\":[$(echo "$domains" | sed 's/,$//')]}"
}`;

/**
 * `live VOLUME…` streams. `still ACCESSORY VOLUME…` packs its volumes on the host, at one moment: while the accessory
 * is paused, or failing that, while none of their files changes.
 */
const FILE_VOLUMES = String.raw`${MEASURES}
at_one_go() { VOLUME=${VOLUMES}/$1 sh -c ${quoted(AT_ONE_GO)}; }
in_batches() { VOLUME=${VOLUMES}/$1 sh -c ${quoted(IN_BATCHES)} ${quoted(BATCH)}; }
held() { volumes="$volumes,\"$1\":{$digest}"; }
live() {
  for each; do
    store ${volumeFile("$each")} at_one_go $each ||
      { grep -q '${DISTURBED}' /tmp/source-said && store ${volumeFile("$each")} in_batches $each; } || unread $each
    held $each
  done
}
pack() { for each; do tar -c -f ${STATE.scratch}/$each -C ${VOLUMES}/$each . 2>/tmp/source-said || return; done; }
listing() { (cd ${VOLUMES} && find "$@" -exec stat -c '%n %i %s %y %z' {} + 2>&1 | sha256sum); }
pack_paused() (
  accessory=$1; shift
  [ -d /pipes/$accessory ] && ring $accessory pause || exit
  began=$(date +%s)
  pack "$@" && is_on_the_line && echo "$accessory was paused for $(($(date +%s) - began)) s"
)
pack_quiet() {
  for try in $(seq ${QUIET_TRIES}); do
    before=$(listing "$@")
    pack "$@" && [ "$before" = "$(listing "$@")" ] && return
    sleep 2
  done
  return 1
}
still() {
  accessory=$1; shift
  [ $(cd ${VOLUMES} && bytes "$@") -le $(room ${STATE.scratch}) ] ||
    fail "The host's disk has no room for a copy of the volumes of accessories.$accessory. Free some space, or set its backup to \"live\"."
  if pack_paused $accessory "$@" || pack_quiet "$@"; then
    for each; do store ${volumeFile("$each")} cat ${STATE.scratch}/$each || unread $each; held $each; done
  else
    note "accessories.$accessory kept writing, and could not be paused (on a swarm, or for over ${LONGEST_PAUSE_MS.host / 60_000} minutes), so its copy is a live one and may not open. Have it write snapshots of its own, and set its backup to \"live\"."
    live "$@"
  fi
  rm -rf ${STATE.scratch}/accessories.*
}`;

/** Until this is stored, the run's other snapshots are no backup. */
const MANIFEST = String.raw`manifest() {
  version=${MANIFEST_VERSION} more=
  [ -z "$volumes" ] || more=",\"volumes\":{$(echo "$volumes" | cut -c 2-)}"
  printf '{"version":%s,"environment":"%s","takenAt":"%s","parts":{%s}%s}\n' $version $FIRSTHOP_ID \
    $(date -u -d @$started +%Y-%m-%dT%H:%M:%SZ) "$(printf '%s\n' "$parts" | cut -c 2-)" "$more" >/tmp/manifest
  store ${MANIFEST_FILE} cat /tmp/manifest || unread "The manifest"
}`;

export const CAPTURE = [STORE, STORES, CERTIFICATES, FILE_VOLUMES, MANIFEST].join("\n");
