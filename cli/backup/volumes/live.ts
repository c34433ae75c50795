/** Copies a volume while it is written to. */
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { reasonOf } from "../../terminal/failure.ts";
import type { Save } from "../folder.ts";
import type { Digest } from "../manifest.ts";
import { download } from "../transfer.ts";
import { KEEPS_OWNERS, mountOf, withHelper } from "./helpers.ts";
import type { Volume } from "./scope.ts";

const DISTURBED = "firsthop: disturbed";
const GONE = "(No such file or directory|Not a directory)";
/** A tar ends with two empty blocks. */
const END_BYTES = 1024;

/**
 * busybox's tar passes over a file that is gone before it looks. It dies on one that shrinks while it is read,
 * and if one goes just before it is opened, later hard links point at nothing.
 */
const AT_ONE_GO = `cd /volume || exit
tar -c . 2>/scratch/said && exit
tail -n 1 /scratch/said | grep -q 'error exit delayed' &&
  ! grep -qvE "^tar: (\\./.*: (${GONE}|socket ignored|cannot read link.*)|error exit delayed.*)$" /scratch/said && exit
echo "${DISTURBED}" >&2; exit 1`;

/**
 * Packs its arguments on the host, and sends them only if that went well. A file that is too large for that,
 * or shrinks again, is copied first: cp reads to whatever end it finds. xargs stops at 255.
 */
const BATCH = `pack() { (trap '' XFSZ; ulimit -f 65536; tar -c --no-recursion -f /scratch/batch "$@") 2>/dev/null; }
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

/** Hard links stay links within a batch, so they go together. */
const IN_BATCHES = `set -e -o pipefail; cd /volume; : >/scratch/linked
{
  find . ! -type d -links +1 -exec sh -c 'printf "%s\\0" "$@" >>/scratch/linked' sh {} + -o -print0 2>/scratch/said ||
    [ $? = 1 ]
} | xargs -0 -r -n 256 sh -c "$0" sh
if grep -E ': [A-Z][^:]*$' /scratch/said | grep -vE '${GONE}$' >&2; then exit 1; fi
xargs -0 -r sh -c "$0" sh </scratch/linked
head -c ${END_BYTES} /dev/zero`;

export function copyLive(host: Host, lock: Lock, volume: Volume, save: Save): Promise<Digest> {
  const mounts = [
    { ...mountOf(host, volume, "/volume"), readOnly: true },
    { volume: "", target: "/scratch" },
  ];
  return withHelper(host, lock, { mounts, capabilities: KEEPS_OWNERS }, (helper) =>
    download(helper, ["sh", "-c", AT_ONE_GO], save).catch((error) => {
      if (!reasonOf(error).includes(DISTURBED)) throw error;
      console.error(
        `A file in ${volume.setting} changed under the copy. Starting again, a few files at a time.`,
      );
      return download(helper, ["sh", "-c", IN_BATCHES, BATCH], save);
    }),
  );
}
