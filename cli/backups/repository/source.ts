/** A backup in the repository, streamed on the host from restic's container to the one that loads it. */
import { setTimeout as sleep } from "node:timers/promises";
import { execOrFail } from "../../host/engine/exec.ts";
import { type Digest, filesOf, type Manifest } from "../manifest.ts";
import { DRAINING, type Source } from "../restore/job.ts";
import type { StoredBackup } from "./catalog.ts";
import type { Repository } from "./open.ts";

/** restic's container has it, and the others share it for a named pipe. */
export const PIPE_MOUNT = { volume: "", target: "/.firsthop-pipe" };
const PIPE = `${PIPE_MOUNT.target}/pipe`;

export async function repositorySource(
  repository: Repository,
  backup: StoredBackup,
  manifest: Manifest,
): Promise<Source> {
  const digests = new Map(filesOf(manifest));
  await repository.run(["mkfifo", "-m", "666", PIPE]);
  return {
    manifest,
    async feed(file, container, command) {
      console.error(`Loading ${file}`);
      const sent = repository.copy(backup, file, digests.get(file) as Digest, PIPE);
      const loaded = execOrFail(container, ["sh", "-c", `{ ${DRAINING}; } <${PIPE}`, "sh", ...command], {
        timeoutMs: Infinity,
      });
      // If restic fails, the command complains too, and restic's is the reason.
      const blamed = loaded.catch((error) =>
        Promise.race([sent, sleep(5000)]).then(() => Promise.reject(error)),
      );
      return (await Promise.all([blamed, sent]))[0];
    },
  };
}
