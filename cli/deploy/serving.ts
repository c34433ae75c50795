/** Stops the serving release ahead of its successor, and starts it again if that one fails. */

import type Docker from "dockerode";
import { isRelease } from "../../stacks/components/index.ts";
import { LABELS, type Owner } from "../../stacks/names.ts";
import { unlessStatus } from "../host/engine/connect.ts";
import {
  isFinishing,
  listContainers,
  nameOf,
  runningEdges,
  stopContainer,
} from "../host/engine/containers.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import { SERVICE_LABEL } from "../host/swarm/api.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";

/** The containers of the release that the routes name, running or not. A swarm's are its own to stop. */
export async function servingContainers(docker: Docker, owner: Owner): Promise<Docker.ContainerInfo[]> {
  const [all, [edge]] = await Promise.all([plainReleases(docker, owner), runningEdges([docker], owner)]);
  const routes = edge && all.length > 0 ? await readRoutesFile(edge, owner) : "";
  // With no routes to go by, the newest will do.
  const routed = all.find((each) => routes.includes(`//${nameOf(each)}:`)) ?? all[0];
  return all.filter(
    (each) => each.Labels[LABELS.release] === routed?.Labels[LABELS.release] && !isFinishing(each),
  );
}

/** With any that an interrupted deploy left, which would write to the volumes too. */
export async function stopServing(deploy: Deploy): Promise<void> {
  const { docker, environment: owner } = deploy;
  const all = await plainReleases(docker, owner);
  if (all.length === 0) return;
  log("Stopping the serving release. Requests fail until the new one is healthy.");
  deploy.onFailure(() => resumeServing(docker, owner));
  await deploy.markUnfinished();
  await stopAll(docker, all);
}

async function resumeServing(docker: Docker, owner: Owner): Promise<void> {
  const [all, serving] = await Promise.all([plainReleases(docker, owner), servingContainers(docker, owner)]);
  await stopAll(
    docker,
    all.filter(({ Id }) => !serving.some((each) => each.Id === Id)),
  );
  const stopped = serving.filter(({ State }) => State === "exited");
  if (stopped.length > 0) log("Starting the previous release again");
  await Promise.all(stopped.map(({ Id }) => docker.getContainer(Id).start().catch(unlessStatus(304, 404))));
}

function stopAll(docker: Docker, containers: readonly Docker.ContainerInfo[]): Promise<unknown> {
  return Promise.all(containers.map(({ Id }) => stopContainer(docker.getContainer(Id))));
}

async function plainReleases(docker: Docker, owner: Owner): Promise<Docker.ContainerInfo[]> {
  return (await listContainers(docker, owner, isRelease)).filter(({ Labels }) => !Labels[SERVICE_LABEL]);
}
