/** How much disk each engine has left, and how much memory the first has. */
import type Docker from "dockerode";
import type { DiskStatus, HostMemory } from "../../../agent/health/facts.ts";
import { hostMemoryIn, lowDiskBytes } from "../../../agent/health/host.ts";
import { isForeign, isRouted, isServer } from "../../../stacks/components/index.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { listContainers, roleOf } from "../../host/engine/containers.ts";
import { diskUnder } from "../../host/engine/disk.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import type { Host } from "../../host/host.ts";

const TIMEOUT_MS = 5000;

/** An engine on which none of firsthop's own servers answers is left out. Their problems are reported already. */
export async function readRoom(
  host: Host,
): Promise<{ disks: DiskStatus[]; memory?: HostMemory | undefined }> {
  const engines = await host.runtime.engines();
  const rooms = (await Promise.all(engines.map((docker) => roomOf(docker, host).catch(() => [])))).flat();
  return { disks: rooms.map(({ disk }) => disk), memory: rooms[0]?.memory };
}

async function roomOf(docker: Docker, { environment }: Host) {
  const all = await listContainers(docker, environment);
  const found = all.find(
    (each) => each.State === "running" && isServer(roleOf(each)) && !isForeign(roleOf(each)),
  );
  if (!found) return [];
  const server = docker.getContainer(found.Id);
  const replica = all.find((each) => isRouted(roleOf(each)));
  const [disk, meminfo, image, info] = await Promise.all([
    diskUnder(server, TIMEOUT_MS),
    execOrFail(server, ["cat", "/proc/meminfo"], { timeoutMs: TIMEOUT_MS }),
    replica && unlessMissing(docker.getImage(replica.ImageID).inspect()),
    environment.swarm && docker.info(),
  ]);
  return [
    {
      disk: { ...disk, node: info?.Name, lowBytes: lowDiskBytes(image?.Size) },
      memory: hostMemoryIn(meminfo),
    },
  ];
}
