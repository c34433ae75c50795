/** Reads the host. Nothing here creates, changes or removes anything on it. */

import type Docker from "dockerode";
import { isHelper } from "../../../stacks/components/index.ts";
import { LABELS } from "../../../stacks/names.ts";
import { isTemplateName } from "../../../stacks/runtimes/template.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { idInState, isFinishing, listEdges, nameOf, roleOf } from "../../host/engine/containers.ts";
import { withCurrentHealth } from "../../host/engine/health.ts";
import {
  isUsable,
  isWanted,
  listNodes,
  listServices,
  listTasks,
  SERVICE_LABEL,
  taskName,
} from "../../host/swarm/api.ts";
import { type Deployed, roleInState } from "../../project/terraform/deployed.ts";
import type { Live, LiveContainer, LiveService, LiveSwarm } from "./live.ts";
import { readInside } from "./servers.ts";

const FILE_ADDED = 1;
const FILE_DELETED = 2;
/** Go's bit for a directory, in a file's mode. */
const DIRECTORY = 2 ** 31;
const MOST_FILES = 50;

export async function gather(docker: Docker, deployed: Deployed, { looksInside = true } = {}): Promise<Live> {
  const read: typeof readInside = looksInside ? readInside : async () => ({});
  const inspectImage = (name: string) => unlessMissing(docker.getImage(name).inspect());
  const [all, networks, { Volumes }, images] = await Promise.all([
    listWorking(docker, deployed),
    docker.listNetworks(),
    docker.listVolumes(),
    Promise.all(
      deployed.images.map(async ({ attributes: { name } }) => [name, await inspectImage(name)] as const),
    ),
  ]);
  const known = new Set(deployed.containers.map(({ attributes }) => attributes.id));
  const containers = new Map<string, LiveContainer>();
  await Promise.all(
    deployed.containers.map(async ({ attributes }) => {
      const { id, name } = attributes;
      const match =
        all.find((each) => idInState(each) === id) ??
        all.find((each) => nameOf(each) === name && !known.has(idInState(each)));
      const container = match && docker.getContainer(match.Id);
      const found = container && (await unlessMissing(container.inspect()));
      if (!container || !found) return;
      // One that is starting is no drift, and `read` gives it time to answer.
      const isDoubted = looksInside && found.State.Health?.Status === "unhealthy";
      const info = isDoubted ? await withCurrentHealth(container, found) : found;
      const [image, changedFiles, inside] = await Promise.all([
        images.find(([, each]) => each?.Id === info.Image)?.[1] ?? inspectImage(info.Image),
        info.HostConfig.ReadonlyRootfs || !looksInside ? [] : changedImageFiles(container),
        read(docker, roleInState(attributes), container, info, deployed.environment),
      ]);
      containers.set(id, { info, image: image?.Config, changedFiles, ...inside });
    }),
  );
  const swarm = await gatherSwarm(docker, deployed, all, read);
  const joined = await gatherJoined(docker, deployed, read);
  const matched = new Set([...containers.values()].map(({ info }) => info.Id));
  return {
    ...swarm,
    joined,
    now: Date.now(),
    containers,
    others: all.filter(({ Id, Labels }) => !matched.has(Id) && !(swarm.manager && SERVICE_LABEL in Labels)),
    networks,
    volumes: (Volumes ?? []).map(({ Name }) => Name),
    images: new Map(images.map(([name, image]) => [name, image?.Id])),
  };
}

/** Every container but the environment's own templates, and its schedulers that were left to finish a job. */
async function listWorking(docker: Docker, { environment }: Deployed): Promise<Docker.ContainerInfo[]> {
  const isSetAside = (each: Docker.ContainerInfo) =>
    each.Labels[LABELS.name] === environment.name &&
    (isFinishing(each) || (isTemplateName(nameOf(each)) && each.State === "created"));
  return (await docker.listContainers({ all: true })).filter((each) => !isSetAside(each));
}

async function gatherJoined(
  docker: Docker,
  { environment }: Deployed,
  read: typeof readInside,
): Promise<Live["joined"]> {
  const [edge] = environment.join ? await listEdges(docker, environment) : [];
  const container = edge && docker.getContainer(edge.Id);
  const info = container && (await unlessMissing(container.inspect()));
  return (
    info && { info, changedFiles: [], ...(await read(docker, roleOf(edge), container, info, environment)) }
  );
}

/** New files are what a writable root is for, and they mark their folders as changed. */
async function changedImageFiles(container: Docker.Container): Promise<string[]> {
  const changes: { Path: string; Kind: number }[] = (await container.changes()) ?? [];
  const folders = new Set(changes.map(({ Path }) => Path.replace(/\/[^/]*$/, "")));
  const candidates = changes.filter(({ Path, Kind }) => Kind !== FILE_ADDED && !folders.has(Path));
  const files = candidates
    .slice(0, MOST_FILES)
    .map(async ({ Path, Kind }) => (Kind === FILE_DELETED || (await isFile(container, Path)) ? [Path] : []));
  return (await Promise.all(files)).flat();
}

async function isFile(container: Docker.Container, path: string): Promise<boolean> {
  const response = await unlessMissing(container.infoArchive({ path }));
  const stat = response?.resume().headers["x-docker-container-path-stat"];
  return stat !== undefined && JSON.parse(Buffer.from(stat, "base64").toString()).mode < DIRECTORY;
}

/** Its services, and their containers on the nodes within reach. */
async function gatherSwarm(
  docker: Docker,
  deployed: Deployed,
  listed: readonly Docker.ContainerInfo[],
  read: typeof readInside,
): Promise<LiveSwarm> {
  const services = new Map<string, LiveService>();
  if (deployed.services.length === 0) return { services, otherServices: [], nodes: [] };
  const [all, nodes, info] = await Promise.all([listServices(docker), listNodes(docker), docker.info()]);
  const everyTask = await listTasks(docker, all);

  await Promise.all(
    deployed.services.map(async ({ attributes }) => {
      const service =
        all.find(({ ID }) => ID === attributes.id) ?? all.find(({ Spec }) => Spec.Name === attributes.name);
      if (!service) return;
      const role = roleInState(attributes);
      const tasks = everyTask.filter(({ ServiceID }) => ServiceID === service.ID);
      const alive = tasks.filter(
        (task) =>
          isWanted(task) &&
          ["starting", "running"].includes(task.Status.State) &&
          nodes.some((node) => node.ID === task.NodeID && isUsable(node)),
      );
      const near = listed.filter(({ Labels }) => Labels[SERVICE_LABEL] === service.ID);
      const containers = near.map(async ({ Id }) => {
        const container = docker.getContainer(Id);
        const info = await unlessMissing(container.inspect());
        if (!info) return [];
        return [
          { info, changedFiles: [], ...(await read(docker, role, container, info, deployed.environment)) },
        ];
      });
      const far = alive.filter(
        ({ Status }) => !near.some(({ Id }) => Id === Status.ContainerStatus?.ContainerID),
      );
      services.set(attributes.id, {
        service,
        alive: alive.length,
        fault: tasks.find(({ Status }) => Status.Err)?.Status.Err,
        containers: (await Promise.all(containers)).flat(),
        outOfReach: isHelper(role) ? [] : far.map((task) => taskName(service.Spec.Name, task)),
      });
    }),
  );
  const matched = [...services.values()].map(({ service }) => service);
  const otherServices = all.filter((service) => !matched.includes(service));
  return { services, otherServices, nodes, manager: info.Swarm.NodeID };
}
