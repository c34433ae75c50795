/** A site's maintenance as one edge holds it. All of it is in the routes volume, so it outlasts the container. */

import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { taskLabels } from "../../stacks/components/task.ts";
import type { Owner } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { EDGE } from "../../traefik/layout.ts";
import { type Maintenance, maintenanceFiles, maintenanceText, pageOf } from "../../traefik/maintenance.ts";
import { PAGE_SERVER_ARGUMENTS } from "../../traefik/page-server.ts";
import type { Routes } from "../../traefik/routes.ts";
import { readEdgeFile } from "../host/engine/edge.ts";
import { exec, execOrFail } from "../host/engine/exec.ts";
import { ensureImage } from "../host/engine/images.ts";
import { type TaskContext, taskName } from "../host/engine/task.ts";

export interface Edge {
  readonly engine: Docker;
  readonly container: Docker.Container;
  /** Whether its disk was found to be full. */
  readonly isFull?: boolean;
}

/** Empty while it is off. */
export function readMaintenanceFile(edge: Docker.Container, { name }: Owner): Promise<string> {
  return readEdgeFile(edge, maintenanceFiles(name).routes);
}

/** With `replacing`, only if the file still has that text: what an operator has done since then stands. */
export async function writeMaintenance(
  edge: Docker.Container,
  { name }: Owner,
  maintenance: Maintenance,
  routes: Routes,
  replacing?: string,
): Promise<void> {
  const [files, page] = [maintenanceFiles(name), pageOf(maintenance)];
  const script = readScript("cli/maintenance/write-files.sh");
  const digest = replacing === undefined ? "" : createHash("sha256").update(replacing).digest("hex");
  const words = [files.routes, files.page, String(Buffer.byteLength(page)), digest];
  await execOrFail(edge, ["sh", "-c", script, "maintenance", ...words], {
    stdin: Readable.from([page + maintenanceText(name, maintenance, routes)]),
  });
}

/** The page's server stays, idle, until the edge restarts: other sites may have pages on it. */
export async function removeMaintenance(edge: Docker.Container, { name }: Owner): Promise<void> {
  await execOrFail(edge, ["rm", "-f", maintenanceFiles(name).routes]);
}

export async function removePage(edge: Docker.Container, { name }: Owner): Promise<void> {
  await execOrFail(edge, ["rm", "-f", maintenanceFiles(name).page]);
}

/** Empty if its server does not give it. */
export async function servedPage(edge: Docker.Container, { name }: Owner): Promise<string> {
  const ask = [..."wget -q -Y off -O -".split(" "), maintenanceFiles(name).pageUrl];
  return (await exec(edge, ask, { timeoutMs: 5000 })).stdout;
}

export async function ensurePageServer({ engine, container }: Edge, context: TaskContext): Promise<void> {
  const start = [
    "sh",
    "-c",
    readScript("traefik/page-server.sh"),
    "pages",
    "start",
    ...PAGE_SERVER_ARGUMENTS,
  ];
  if ((await exec(container, start)).code === 0) return;
  await ensureImage(engine, context.toolsImage);
  const source = await engine.createContainer({
    name: taskName(context),
    Image: context.toolsImage,
    Labels: taskLabels(context.owner),
    HostConfig: { NetworkMode: "none" },
  });
  try {
    const busybox = await source.getArchive({ path: "/bin/busybox" });
    await container.putArchive(busybox, { path: EDGE.routesDirectory });
  } finally {
    await source.remove({ force: true });
  }
  await execOrFail(container, start);
}
