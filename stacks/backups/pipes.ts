/**
 * How the backup's container asks a neighbour for something, with no Docker socket and no shared network.
 *
 * The two share a volume of named pipes, which only the backup can write to. It makes three pipes for a call, and
 * sends their ID and a verb down `request`. The neighbour says "begun" on `ID.said`, sends its data down `ID.out`,
 * and stops when `ID.alive` closes, which the kernel sees to even if the backup is killed.
 */
import type { Mount } from "../names.ts";

const NEIGHBOURS_PIPES = "/.firsthop-pipes";
export const PIPES = "/pipes";

/** An accessory looks for a request at each health check. */
const ANSWER_SECONDS = 20;

export const pipesVolume = (neighbour: string) => `pipes-${neighbour}` as const;

export function neighboursMount(neighbour: string): Mount {
  return { volume: pipesVolume(neighbour), target: NEIGHBOURS_PIPES, readOnly: true };
}

export const REQUESTS = `${NEIGHBOURS_PIPES}/request`;

/** The neighbour's side of `$call`. A pipe is first opened both ways, as that never waits. */
export const PICK_UP = `at=${NEIGHBOURS_PIPES}/$call; exec 3<>"$at.alive" 4<"$at.alive" 3>&- 5<>"$at.said" 6<>"$at.out"`;

/**
 * Process 1 of a container that does nothing but answer. Its arguments are busybox and a script, which gets the verb.
 * The last words on `said` are that script's complaints and its exit code.
 */
export const ANSWER_CALLS = `b=$0
while :; do
  read -r call verb 2>/dev/null <>${REQUESTS} || { $b sleep 1; continue; }
  (
    ${PICK_UP}
    echo begun >&5
    {
      $b sh -c "$1" $b "$verb" >&6 2>/tmp/said 5>&- 6>&-
      code=$?
      exec 6>&-
      $b tail -n 5 /tmp/said >&5; echo "exit $code" >&5
    } &
    exec 5>&- 6>&-
    read _ <&4
  )
  kill -KILL -1 2>/dev/null
done`;

/** The backup's side. `ring NEIGHBOUR VERB` opens a call in this shell, and `call` prints a whole answer. */
export const CALL = `ring() {
  at=${PIPES}/$1/$(cat /proc/sys/kernel/random/uuid)
  rm -f ${PIPES}/$1/*.*; mkfifo -m 666 $at.alive $at.out $at.said || return
  exec 3<>${PIPES}/$1/request 4<>$at.alive 5<>$at.out 6<$at.out 7<>$at.said 8<$at.said
  echo "$(basename $at) $2" >&3
  read -r -t ${ANSWER_SECONDS} _ <&8 || return
  exec 3>&- 5>&- 7>&-
}
is_on_the_line() { ! read -t 0 <&8; }
call() (
  ring "$@" || { echo "its reader, dump-$1, does not answer" >&2; exit 1; }
  cat <&6 || exit
  said=$(cat <&8)
  code=$(echo "$said" | sed -n '$s/^exit //p')
  [ -n "$code" ] || { echo "its reader, dump-$1, ended midway" >&2; exit 1; }
  echo "$said" | sed '$d' >&2
  exit $code
)`;
