/** After a deploy that did not finish: says what is serving. */
import { isEdge, isRouted } from "../../stacks/components/index.ts";
import { formerEdges } from "../deploy/sites/leave.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import { readHistory } from "../host/history/read.ts";
import type { Host } from "../host/host.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { describeRelease } from "./previous.ts";

export async function servingStatus(host: Host, hasSwitched: boolean): Promise<string> {
  const { runtime, owner } = host;
  const [edge] = await runningEdges(await runtime.edgeEngines(), owner);
  const routes = edge ? await readRoutesFile(edge, owner) : "";
  const isInRoutes = ({ name, role }: Unit) => isRouted(role) && routes.includes(name);
  const isMoving = (await formerEdges(runtime.docker, owner)).length > 0;
  const { id } = host.environment;
  if (isMoving && !hasSwitched) return "The edge that it was leaving still has its routes.";
  if (!edge && owner.join && !(await runtime.units()).some(({ role }) => isEdge(role)))
    return `${id} is not being served: the Traefik of ${owner.join} is not running.`;
  if (!edge && owner.join) return "Its own Traefik is still running.";
  if (!edge) return `Nothing is serving: Traefik is not running. Run "firsthop deploy ${id}" again.`;
  if (!host.environment.app) return "Traefik is running.";
  // A stopped replica has no address.
  const replicas = (await runtime.units()).filter(isInRoutes).filter(({ addresses }) => addresses.length > 0);
  if (replicas.length === 0) return "No release is serving.";
  if (hasSwitched) return `The new release is serving. Run "firsthop deploy ${id}" again to finish.`;
  const serving = (await readHistory(runtime.docker, owner)).find(({ outcome }) => outcome === "serving");
  return `Still serving: ${serving ? describeRelease(serving) : replicas.map(({ name }) => name).join(", ")}.`;
}
