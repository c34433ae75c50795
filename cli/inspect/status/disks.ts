/** How much room each engine has, with a warning well before a deploy would be refused. */
import type Docker from "dockerode";
import { isForeign, isRouted, isServer } from "../../../stacks/components/index.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { listContainers, roleOf } from "../../host/engine/containers.ts";
import { type Disk, describeRoom, diskUnder, MAKE_ROOM, SPARE } from "../../host/engine/disk.ts";
import type { Host } from "../../host/host.ts";
import { size } from "../../terminal/text.ts";

const TIMEOUT_MS = 5000;
/** Of the margin that a deploy keeps. */
const WARNING_FACTOR = 4;

export interface DiskStatus extends Disk {
  /** On a swarm. */
  readonly node?: string;
  /** Under this, `status` warns: several margins, and room to receive another image like the app's. */
  readonly lowBytes: number;
}

/** An engine on which none of firsthop's own servers answers is left out. Their problems are reported already. */
export async function readDisks(host: Host): Promise<DiskStatus[]> {
  const engines = await host.runtime.engines();
  return (await Promise.all(engines.map((docker) => diskOf(docker, host).catch(() => [])))).flat();
}

async function diskOf(docker: Docker, { environment }: Host): Promise<DiskStatus[]> {
  const all = await listContainers(docker, environment);
  const server = all.find(
    (each) => each.State === "running" && isServer(roleOf(each)) && !isForeign(roleOf(each)),
  );
  if (!server) return [];
  const replica = all.find((each) => isRouted(roleOf(each)));
  const [disk, image, info] = await Promise.all([
    diskUnder(docker.getContainer(server.Id), TIMEOUT_MS),
    replica && unlessMissing(docker.getImage(replica.ImageID).inspect()),
    environment.swarm && docker.info(),
  ]);
  return [{ ...disk, node: info?.Name, lowBytes: WARNING_FACTOR * SPARE.bytes + 2 * (image?.Size ?? 0) }];
}

export function* diskProblems(disk: DiskStatus): Generator<string> {
  const { node, freeBytes, lowBytes, freeFiles } = disk;
  const which = node ? `The disk of ${node}` : "The host's disk";
  if (freeBytes < lowBytes) {
    yield `${which} is nearly full: ${describeRoom(disk)}. A deploy needs ${size(SPARE.bytes)} besides its image. ${MAKE_ROOM}`;
  } else if (freeFiles !== null && freeFiles < WARNING_FACTOR * SPARE.files) {
    yield `${which} has room for only ${freeFiles} more files (inodes). A deploy needs ${SPARE.files}. ${MAKE_ROOM}`;
  }
}

export function describeDisk(disk: DiskStatus): string {
  return `Disk${disk.node ? ` of ${disk.node}` : ""}: ${describeRoom(disk)}`;
}
