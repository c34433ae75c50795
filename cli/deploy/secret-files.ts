/** Each set of secrets has a volume of its own, so a release never changes the files of the serving one. */

import type Docker from "dockerode";
import { LABELS, type Owner } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import type { SecretFiles } from "../../stacks/steps.ts";
import { unlessStatus } from "../host/engine/connect.ts";
import { ownedBy } from "../host/engine/containers.ts";
import { runTaskOrFail, type TaskContext } from "../host/engine/task.ts";

export async function writeSecretFiles(
  docker: Docker,
  context: TaskContext,
  { volume, files }: SecretFiles,
): Promise<void> {
  const script = readScript("cli/deploy/secret-files.sh");
  const target = "/secrets";
  await runTaskOrFail(docker, context, {
    command: ["sh", "-c", script, "secrets", target, ...Object.keys(files)],
    env: Object.fromEntries(Object.values(files).map((value, number) => [`SECRET_${number}`, value])),
    mounts: [{ volume, target }],
  });
}

/** Those of a release that failed or was interrupted. The engine refuses to remove any that is mounted. */
export async function removeUnusedSecretFiles(docker: Docker, owner: Owner, kept?: string): Promise<void> {
  const { Volumes } = await docker.listVolumes({
    filters: { label: [...ownedBy(owner).label, LABELS.secrets] },
  });
  for (const { Name } of (Volumes ?? []).filter((volume) => volume.Name !== kept)) {
    await docker.getVolume(Name).remove().catch(unlessStatus(404, 409));
  }
}
