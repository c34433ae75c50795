/** The room on an engine's disk, as seen from a container that runs already. */
import type Docker from "dockerode";
import type { Disk } from "../../../agent/health/facts.ts";
import { DISK_PLACES, fullestOf } from "../../../agent/health/host.ts";
import { execOrFail } from "./exec.ts";

/** The container needs `stat`, as all of firsthop's own have. */
export async function diskUnder(container: Docker.Container, timeoutMs?: number): Promise<Disk> {
  const command = ["stat", "-f", "-c", "%S %a %b %d %c", ...DISK_PLACES];
  const lines = (await execOrFail(container, command, { timeoutMs })).trim().split("\n");
  return fullestOf(
    lines.map((line) => {
      const [bsize = 0, bavail = 0, blocks = 0, ffree = 0, files = 0] = line.split(" ").map(Number);
      return { bsize, bavail, blocks, ffree, files };
    }),
  );
}
