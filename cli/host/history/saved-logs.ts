/** What a release printed, in a volume of its own. A container that is never started is the way in and out. */
import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { dockerName, type Owner } from "../../../stacks/names.ts";
import { unlessMissing, unlessStatus } from "../engine/connect.ts";
import { ownedBy } from "../engine/containers.ts";
import { ensureImage } from "../engine/images.ts";
import { getFiles, putFile } from "../engine/tar.ts";
import { engineMount, type TaskContext, taskName } from "../engine/task.ts";

const LOGS_LABEL = "firsthop.logs-of";
const FOLDER = "/logs";
const FILE = "lines.json";

export interface SavedLine {
  readonly time: string;
  /** Without the environment's name. */
  readonly container: string;
  readonly role: string;
  readonly stream: "stdout" | "stderr";
  /** Masked before it was saved. */
  readonly text: string;
}

const volumeOf = (owner: Owner, id: string) => dockerName(owner, `logs-${id}`);

export async function releasesWithLogs(docker: Docker, owner: Owner): Promise<string[]> {
  const { Volumes } = await docker.listVolumes({ filters: { label: [...ownedBy(owner).label, LOGS_LABEL] } });
  return (Volumes ?? []).map(({ Labels }) => Labels[LOGS_LABEL] as string);
}

/** The volume is made ready while the lines are still to come. */
export async function saveLogs(
  docker: Docker,
  context: TaskContext,
  id: string,
  lines: () => Promise<readonly SavedLine[]>,
): Promise<void> {
  const { owner } = context;
  await docker.createVolume({
    Name: volumeOf(owner, id),
    Labels: { ...taskLabels(owner), [LOGS_LABEL]: id },
  });
  await withVolume(docker, context, id, async (container) =>
    putFile(container, FOLDER, FILE, Buffer.from(JSON.stringify(await lines()))),
  );
}

export async function readSavedLogs(docker: Docker, context: TaskContext, id: string): Promise<SavedLine[]> {
  await ensureImage(docker, context.toolsImage);
  const files = await withVolume(docker, context, id, (container) => getFiles(container, FOLDER));
  return files.flatMap((file) => JSON.parse(file.toString()));
}

export async function removeLogs(docker: Docker, owner: Owner, id: string): Promise<void> {
  const volume = volumeOf(owner, id);
  // A command that was killed leaves its way in.
  const filters = { ...ownedBy(owner), volume: [volume] };
  for (const { Id } of await docker.listContainers({ all: true, filters }))
    await docker.getContainer(Id).remove().catch(unlessStatus(404, 409));
  await docker.getVolume(volume).remove().catch(unlessStatus(404, 409));
}

async function withVolume<T>(
  docker: Docker,
  context: TaskContext,
  id: string,
  use: (container: Docker.Container) => Promise<T>,
): Promise<T> {
  const mount = engineMount({ volume: volumeOf(context.owner, id), target: FOLDER });
  const container = await docker.createContainer({
    name: taskName(context),
    Image: context.toolsImage,
    Entrypoint: ["never-started"],
    Labels: taskLabels(context.owner),
    HostConfig: { NetworkMode: "none", Mounts: [mount] },
  });
  try {
    return await use(container);
  } finally {
    await unlessMissing(container.remove({ v: true }));
  }
}
