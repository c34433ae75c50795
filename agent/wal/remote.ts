/**
 * The pieces off the host. They have a restic repository of their own, in a folder of the backups' one. So an upload
 * reads no large index, and waits for no prune of the backups, whether this environment's or a neighbour's.
 */

import { createHmac } from "node:crypto";
import { tagOf } from "../backups/catalog.ts";
import { forget, type Remote, refusedDeletion, runWhenUnlocked } from "../backups/remote.ts";
import { Restic, readable } from "../backups/restic.ts";
import type { Piece } from "./pieces.ts";

/** Before the piece, as JSON in base64, since a tag cannot hold a comma. */
const TAG = "piece1:";

/** b2, azure and swift put a colon between the bucket and the path. */
export function addressIn(repository: string, folder: string): string {
  if (/^(b2|azure|swift):[^:]*:?$/.test(repository))
    return `${repository.replace(/:$/, "")}:${repository.startsWith("b2") ? "" : "/"}${folder}`;
  return `${repository.replace(/\/+$/, "")}/${folder}`;
}

export class RemotePieces {
  readonly restic: Restic;
  /** Why the key is unfit, once that has shown. */
  refusal: "locks" | "snapshots" | undefined;

  constructor(restic: Restic) {
    this.restic = restic;
  }

  /** Its password is the backups' master key, so it opens for whoever can open those, also after a new BACKUP_PASSWORD. */
  static async beside({ restic }: Remote, name: string, signal?: AbortSignal): Promise<RemotePieces> {
    const { encrypt } = JSON.parse(await restic.run(["cat", "masterkey", "--no-lock"], { signal }));
    // Whoever can only list the bucket does not learn the environment's name.
    const address = addressIn(
      restic.address,
      `wal-${createHmac("sha256", encrypt).update(name).digest("hex").slice(0, 12)}`,
    );
    const env = { RESTIC_REPOSITORY: address, RESTIC_PASSWORD: encrypt };
    return new RemotePieces(new Restic(address, ["--stuck-request-timeout=30s"], env));
  }

  /** Undefined if there is no such repository yet. With `needsAll`, a snapshot that cannot be read is an error. */
  async list(signal?: AbortSignal, needsAll = false): Promise<Piece[] | undefined> {
    const listing = await this.restic.list(signal);
    const snapshots = listing && (needsAll ? readable(this.restic, listing) : listing.snapshots);
    return snapshots?.flatMap((snapshot) => {
      const json = Buffer.from(tagOf(snapshot, TAG), "base64url").toString();
      return json ? { ...JSON.parse(json), snapshot: snapshot.id } : [];
    });
  }

  /** With its `earlier` upload, restic reads only the chunks that are new. */
  async upload(piece: Piece, folder: string, earlier?: Piece, signal?: AbortSignal): Promise<Piece> {
    const warnings: string[] = [];
    const args = [
      ...["backup", "--json", "--quiet", "--no-scan", "--host", piece.series],
      `--tag=${TAG}${Buffer.from(JSON.stringify(piece)).toString("base64url")}`,
      earlier ? `--parent=${earlier.snapshot}` : "--force",
      folder,
    ];
    const summary = await runWhenUnlocked(this.restic, args, "1m", { signal, warnings });
    if (refusedDeletion(warnings)) this.refusal = "locks";
    else if (this.refusal === "locks") this.refusal = undefined;
    return { ...piece, snapshot: JSON.parse(summary).snapshot_id };
  }

  /** False if the key may not delete. Only small packs are rewritten, so that uploads are not held up for long. */
  async remove(pieces: readonly Piece[], wait: string, signal?: AbortSignal): Promise<boolean> {
    // A command line has room for some thousands.
    for (let start = 0; start < pieces.length; start += 5000) {
      const snapshots = pieces.slice(start, start + 5000).map(({ snapshot }) => String(snapshot));
      if (!(await forget(this.restic, snapshots, wait, signal))) return false;
    }
    if (pieces.length > 0)
      await runWhenUnlocked(this.restic, ["prune", "--max-unused=unlimited"], wait, { signal });
    return true;
  }
}
