/** The Traefik that serves a site: its own, or that of the environment which it joins. */

import type Docker from "dockerode";
import { guestNetwork, type Owner } from "../../../stacks/names.ts";
import type { StepContext } from "../../../stacks/steps.ts";
import { isGuest, type Site } from "../../../traefik/sites.ts";
import { runningEdges } from "../../host/engine/containers.ts";
import { unmanagedFiles, writeRoutesFile } from "../../host/engine/edge.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { waitUntilHealthy } from "../../host/engine/health.ts";
import type { Runtime } from "../../host/runtimes/runtime.ts";
import { edgeToJoin } from "../../host/sites/joining.ts";
import { Register } from "../../host/sites/register.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { disconnectEdge } from "./connection.ts";

const START_MS = 60_000;

export interface SiteEdge {
  /** Running. A swarm has one on each edge node. */
  readonly containers: readonly Docker.Container[];
  /** The name of the environment that runs it. */
  readonly owner: string;
  /** Starts the sentence that says where to look. */
  readonly logTitle: string;
  /** Of the sites that have a claim, those whose networks this deploy connects it to. */
  sitesToConnect(claimed: readonly Site[]): readonly Site[];
  /** Takes back what a site's first claim did besides its entry in the register. `unregister` removes that. */
  withdraw(unregister: () => Promise<unknown>): Promise<unknown>;
  writeRoutes(container: Docker.Container, text: string): Promise<unknown>;
}

export function openEdge(runtime: Runtime, context: StepContext): Promise<SiteEdge> {
  const { join } = context.owner;
  return join ? joinedEdge(runtime, context, join) : ownEdge(runtime, context);
}

async function ownEdge(runtime: Runtime, context: StepContext): Promise<SiteEdge> {
  const { owner } = context;
  return {
    containers: await runningContainers(runtime, owner),
    owner: owner.name,
    logTitle: "Its log",
    sitesToConnect: (claimed) => claimed.filter(isGuest),
    withdraw: (unregister) => unregister(),
    async writeRoutes(container, text) {
      await removeUnmanagedFiles(
        runtime.docker,
        container,
        context,
        await writeRoutesFile(container, owner, text),
      );
    },
  };
}

async function joinedEdge(runtime: Runtime, { owner }: StepContext, join: string): Promise<SiteEdge> {
  const { docker } = runtime;
  // Its owner may be replacing it just now.
  await poll(START_MS, async () => (await runningEdges([docker], owner)).length > 0);
  const container = await edgeToJoin(docker, join);
  return {
    containers: [container],
    owner: join,
    logTitle: `The log of ${join}'s edge`,
    sitesToConnect: (claimed) => claimed.filter(({ name }) => name === owner.name),
    async withdraw(unregister) {
      await Register.inside(docker, join, container).removeFilesOf(owner.name);
      await unregister();
      await disconnectEdge(docker, container.id, guestNetwork(owner.name));
    },
    writeRoutes: (each, text) => writeRoutesFile(each, owner, text),
  };
}

/** All of them or none: an edge that missed a switch would route to replicas that are gone. */
async function runningContainers(runtime: Runtime, owner: Owner): Promise<Docker.Container[]> {
  const engines = await runtime.edgeEngines();
  let running: Docker.Container[] = [];
  const allRun = await poll(runtime.discoveryMs, async () => {
    running = await runningEdges(engines, owner);
    return running.length >= engines.length;
  });
  if (!allRun) {
    throw new Failure(
      `Traefik is not running${running.length > 0 ? " on every edge node" : ""}. Run "firsthop drift ${owner.id} --repair".`,
    );
  }
  return running;
}

/** The guests are read after the files were listed. One claims before it writes, so no file of its own is removed. */
async function removeUnmanagedFiles(
  docker: Docker,
  edge: Docker.Container,
  { owner, site }: StepContext,
  files: readonly string[],
): Promise<void> {
  if (unmanagedFiles(files, [owner]).length === 0) return;
  const guests = site ? await Register.inside(docker, owner.name, edge).guests() : [];
  const sites = [owner, ...guests.map(({ name }) => ({ name, join: owner.name }))];
  const unmanaged = unmanagedFiles(files, sites);
  if (unmanaged.length > 0) await execOrFail(edge, ["rm", "-rf", ...unmanaged]);
}

/** One that Docker has found healthy is not asked again: putting the routes in force shows whether it answers. */
export async function awaitEdge({ containers }: SiteEdge): Promise<void> {
  const wait = async (container: Docker.Container) => {
    if ((await container.inspect()).State.Health?.Status !== "healthy")
      await waitUntilHealthy(container, START_MS);
  };
  await Promise.all(containers.map(wait));
}
