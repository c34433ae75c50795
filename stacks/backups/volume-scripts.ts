/** Scripts for busybox that measure a volume, and that pack one while it is written to. */

/** What root needs to copy any user's files, with their owners and modes. */
export const KEEPS_OWNERS = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"];
/** The stores share the disk, and must not find it full. */
export const SPARE_BYTES = 256_000_000;

/** A swarm replaces a task at its third failed health check, and they are 5 s apart. */
export const LONGEST_PAUSE_MS = { host: 540_000, swarm: 9000 };

/** Shell functions. `bytes` counts a sparse file at its full length, as a copy of it has. */
export const MEASURES = `bytes() { du -sb "$@" 2>/dev/null | awk '{ sum += $1 } END { printf "%.0f\\n", sum }'; }
room() { echo $(($(stat -f -c '%a * %S' "$1") - ${SPARE_BYTES})); }`;

/** The scripts below pack the folder `$VOLUME`, and may write to this one. */
export const SCRATCH = "/scratch";

export const DISTURBED = "firsthop: disturbed";
const GONE = "(No such file or directory|Not a directory)";
/** A tar ends with two empty blocks. */
const END_BYTES = 1024;

/**
 * busybox's tar passes over a file that is gone before it looks. It dies on one that shrinks while it is read,
 * and if one goes just before it is opened, later hard links point at nothing.
 */
export const AT_ONE_GO = `cd "$VOLUME" || exit
tar -c . 2>/scratch/said && exit
tail -n 1 /scratch/said | grep -q 'error exit delayed' &&
  ! grep -qvE "^tar: (\\./.*: (${GONE}|socket ignored|cannot read link.*)|error exit delayed.*)$" /scratch/said && exit
echo "${DISTURBED}" >&2; exit 1`;

/**
 * Packs its arguments on the host, and sends them only if that went well. A file that is too large for that,
 * or shrinks again, is copied first: cp reads to whatever end it finds. xargs stops at 255.
 */
export const BATCH = `pack() { (trap '' XFSZ; ulimit -f 65536; tar -c --no-recursion -f /scratch/batch "$@") 2>/dev/null; }
send() { head -c -${END_BYTES} "$@" || exit 255; }
set -o pipefail
if pack "$@"; then send /scratch/batch; exit; fi
for path; do
  if pack "$path"; then send /scratch/batch; continue; fi
  rm -rf /scratch/one && mkdir -p "/scratch/one/\${path%/*}/" || exit 255
  if said=$(cp -dp "$path" "/scratch/one/$path" 2>&1); then
    tar -c -C /scratch/one "$path" | send || exit 255
  elif ! echo "$said" | tail -n 1 | grep -qE '${GONE}$'; then
    echo "$said" >&2; exit 255
  fi
done`;

/** Hard links stay links within a batch, so they go together. Its `$0` is `BATCH`. */
export const IN_BATCHES = `set -e -o pipefail; cd "$VOLUME"; : >/scratch/linked
{
  find . ! -type d -links +1 -exec sh -c 'printf "%s\\0" "$@" >>/scratch/linked' sh {} + -o -print0 2>/scratch/said ||
    [ $? = 1 ]
} | xargs -0 -r -n 256 sh -c "$0" sh
if grep -E ': [A-Z][^:]*$' /scratch/said | grep -vE '${GONE}$' >&2; then exit 1; fi
xargs -0 -r sh -c "$0" sh </scratch/linked
head -c ${END_BYTES} /dev/zero`;
