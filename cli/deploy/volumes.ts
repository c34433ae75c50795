/** An image's VOLUME that the description does not account for starts empty in every release. */

import { posix } from "node:path";
import type Docker from "dockerode";
import { isRelease, isServer } from "../../stacks/components/index.ts";
import { LABELS } from "../../stacks/names.ts";
import type { StepInput } from "../../stacks/steps.ts";
import {
  type AnonymousVolume,
  anonymousVolumes,
  isWritten,
  keep,
  keptFrom,
  keptNotice,
} from "../host/engine/anonymous-volumes.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { listContainers } from "../host/engine/containers.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";
import { beforeFallback } from "./fallback.ts";
import { servingContainers } from "./serving.ts";
import { prepareVolumes } from "./volume-owners.ts";

type Input = StepInput<"release">;

/** Those of the serving release that are at the path of a volume which it does not have yet. */
export async function volumesToTakeOver(docker: Docker, input: Input): Promise<AnonymousVolume[]> {
  if (input.volumes.length === 0 || input.swarm) return [];
  const serving = await servingContainers(docker, input.owner);
  const mounted = serving.flatMap(({ Mounts }) => Mounts.map(({ Name }) => Name));
  const paths = input.volumes.filter(({ volume }) => !mounted.includes(volume)).map(({ target }) => target);
  return anonymousVolumes(serving).filter(({ path }) => paths.includes(path));
}

/** Warns of each, and refuses to leave behind what the serving release has written to one. */
export async function checkImageVolumes(
  runtime: Runtime,
  input: Input,
  takenOver: readonly AnonymousVolume[],
): Promise<void> {
  for (const path of await unaccountedIn(runtime.docker, input.image, input)) {
    log(
      `Warning: the image declares VOLUME ${path}, and the description does not account for it. Each container gets its own, no backup holds it, and the next release stops if anything is written there. List it in app.volumes, or in app.writable if it is for scratch files.`,
    );
  }
  if (input.mayLeaveData) return;
  const found = [...(await writtenPaths(runtime, input, takenOver)), ...(await unseenPaths(runtime, input))];
  if (found.length === 0) return;
  throw new Failure(
    [
      ...found,
      "A new release would start without those files, so this one stopped. Nothing was deleted, and the serving release is untouched. Choose one:",
      input.swarm
        ? "  - If the files matter, copy them out with docker cp. A swarm's replicas cannot hand them to app.volumes."
        : "  - If the files matter, list the path in app.volumes, under a new name. The next deploy takes them over.",
      "  - If they are scratch files, list the path in app.writable.",
      '  - To go on without them, set allowDataLoss: ["app.volumes"] for one deploy. The old volume stays on the host.',
    ].join("\n"),
  );
}

/** Before Terraform removes a server whose image has a VOLUME besides its data's. */
export async function keepServersFiles({ docker }: Deploy, input: StepInput<"preflight">): Promise<void> {
  const servers = await listContainers(docker, input.owner, isServer);
  for (const volume of anonymousVolumes(servers)) {
    if (!(await isWritten(docker, input, volume))) continue;
    await keep(docker, input, volume);
    log(keptNotice(input.owner, volume));
  }
}

/** What an accessory wrote to such a VOLUME would be in no backup, and gone at its next change. */
export async function refuseUnlistedVolumes(
  docker: Docker,
  { accessories = [] }: StepInput<"preflight">,
): Promise<void> {
  for (const { setting, image, mounted } of accessories) {
    const [path] = await unaccountedIn(docker, image, { mounted });
    if (!path) continue;
    throw new Failure(
      `The image of ${setting} declares VOLUME ${path}, and the description does not account for it. No backup would hold it, and it would start empty whenever the container is replaced. List it in ${setting}.volumes, which takes over any files that are there now, or in ${setting}.writable if it is for scratch files.`,
    );
  }
}

/** An accessory's new volume gets what its last container left at that path. */
export async function prepareAccessoryVolumes(deploy: Deploy, input: StepInput<"prepare">): Promise<void> {
  const { docker } = deploy;
  for (const server of input.foreign ?? []) {
    const kept = server.volumes.length > 0 ? await keptFrom(docker, input.owner, server.name) : [];
    beforeFallback(deploy, server.name, async () => {
      const former = deploy.before?.containers.find(
        ({ attributes }) => attributes.name === server.name,
      )?.attributes;
      if (former)
        await prepareVolumes(
          docker,
          input,
          { ...server, image: former.image, user: String(former.user) },
          () => [],
        );
    });
    await prepareVolumes(docker, input, server, (target, isNew) =>
      isNew ? kept.filter(({ path }) => path === target).slice(0, 1) : [],
    );
  }
}

async function writtenPaths(runtime: Runtime, input: Input, takenOver: readonly AnonymousVolume[]) {
  const isAccountedFor = ({ name, path }: AnonymousVolume) =>
    input.volumes.some(({ target }) => target === path)
      ? takenOver.some((each) => each.name === name)
      : input.mounted.includes(path);
  const found = [];
  for (const docker of await runtime.engines()) {
    for (const volume of anonymousVolumes(await listContainers(docker, input.owner, isRelease))) {
      if (isAccountedFor(volume) || !(await isWritten(docker, input, volume))) continue;
      await keep(docker, input, volume);
      found.push(`${volume.container} has written to ${volume.path}, a VOLUME of its image.`);
    }
  }
  return found;
}

/** Swarm deletes a task's volumes with the task, on nodes where nothing can hold on to them. */
async function unseenPaths(runtime: Runtime, input: Input): Promise<string[]> {
  const found = [];
  for (const { name, node, image, labels } of await runtime.unreachableReplicas()) {
    for (const path of labels[LABELS.release] ? await unaccountedIn(runtime.docker, image, input) : []) {
      found.push(
        `${name} may have written to ${path}, a VOLUME of its image. To look, name the engine of ${node} in swarm.nodes.`,
      );
    }
  }
  return found;
}

async function unaccountedIn(
  docker: Docker,
  image: string,
  { mounted }: Pick<Input, "mounted">,
): Promise<string[]> {
  const declared = (await unlessMissing(docker.getImage(image).inspect()))?.Config.Volumes ?? {};
  return Object.keys(declared)
    .map((path) => posix.resolve("/", path))
    .filter((path) => !mounted.includes(path));
}
