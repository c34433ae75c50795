import { join } from "node:path";
import { Readable } from "node:stream";
import type { Digest } from "../../../agent/backups/format.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { readWithProgress } from "../folder.ts";
import { filesOf, type Manifest } from "../manifest.ts";
import { DRAINING, type Source } from "./job.ts";

/** A backup in a folder on this machine, which `checkBackup` has found whole. */
export function folderSource(folder: string, manifest: Manifest): Source {
  const digests = new Map(filesOf(manifest));
  return {
    manifest,
    volumesFrom: [],
    pathOf: (file) => join(folder, file),
    feed(file, container, command) {
      const chunks = readWithProgress(join(folder, file), `Loading ${file}`, digests.get(file) as Digest);
      const stdin = Readable.from(chunks, { objectMode: false });
      return execOrFail(container, ["sh", "-c", DRAINING, "sh", ...command], { stdin, timeoutMs: Infinity });
    },
  };
}
