/** The containers that run in place of Terraform's templates. stacks/runtimes/template.ts says why. */

import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { LABELS } from "../../../stacks/names.ts";
import { TEMPLATE_SUFFIX } from "../../../stacks/runtimes/template.ts";
import { SECRETS_DIRECTORY } from "../../../stacks/steps.ts";
import { unlessMissing, unlessStatus } from "../engine/connect.ts";
import { recreate, removeContainer } from "../engine/containers.ts";
import { runTaskOrFail, type TaskContext } from "../engine/task.ts";

/** Terraform removes a release's volume of secret files, which a copy would hold on to. So a copy has its own. */
const OWN_VOLUME = /\.copy-[0-9a-f]{12}$/;

/** The name that a volume of a copy has in its template. */
export const volumeInTemplate = (volume: string) => volume.replace(OWN_VOLUME, "");

/** Creates the container `name` from its template, if there is one. It is not started. */
export async function createCopy(docker: Docker, context: TaskContext, name: string): Promise<void> {
  const template = await unlessMissing(docker.getContainer(name + TEMPLATE_SUFFIX).inspect());
  if (!template) return;
  const { Id, Config, HostConfig } = template;
  // An interrupted deploy may have left one that lacks a network.
  await unlessMissing(docker.getContainer(name).remove());
  const mounts = (HostConfig.Mounts ?? []).map(async (mount) =>
    mount.Target === SECRETS_DIRECTORY && mount.ReadOnly
      ? { ...mount, Source: await copySecretFiles(docker, context, mount.Source, Id) }
      : mount,
  );
  await recreate(docker, {
    ...template,
    Name: `/${name}`,
    Config: { ...Config, Labels: { ...Config.Labels, [LABELS.template]: Id } },
    HostConfig: { ...HostConfig, Mounts: await Promise.all(mounts) },
  });
}

async function copySecretFiles(docker: Docker, context: TaskContext, source: string, templateId: string) {
  const volume = `${source}.copy-${templateId.slice(0, 12)}`;
  await docker.createVolume({
    Name: volume,
    Labels: { ...taskLabels(context.owner), [LABELS.secrets]: templateId },
  });
  await runTaskOrFail(docker, context, {
    command: ["cp", "-R", "/from/.", "/to"],
    mounts: [
      { volume: source, target: "/from", readOnly: true },
      { volume, target: "/to" },
    ],
  });
  return volume;
}

/** Removes a container and, if it is a copy, its secret files. */
export async function removeWithOwnFiles(
  docker: Docker,
  { Id, Mounts }: { Id: string; Mounts: readonly { Name?: string | undefined }[] },
): Promise<void> {
  await removeContainer(docker.getContainer(Id));
  for (const { Name = "" } of Mounts)
    if (OWN_VOLUME.test(Name)) await docker.getVolume(Name).remove().catch(unlessStatus(404, 409));
}
