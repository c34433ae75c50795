/** Whether an edge can serve a site. It changes nothing, so a deploy asks before it does, and `doctor` too. */

import type Docker from "dockerode";
import { isEdge } from "../../../stacks/components/index.ts";
import { LABELS } from "../../../stacks/names.ts";
import type { StepContext } from "../../../stacks/steps.ts";
import { ASSETS_SINCE } from "../../../traefik/assets.ts";
import { EDGE } from "../../../traefik/layout.ts";
import {
  capabilitiesIn,
  clashesWith,
  type EdgeCapabilities,
  hasPortsOf,
  type Site,
  unmetNeeds,
} from "../../../traefik/sites.ts";
import { isAtLeast, versionOf } from "../../../traefik/version.ts";
import { Failure } from "../../terminal/failure.ts";
import { listEdges, roleOf, runningEdges } from "../engine/containers.ts";
import { execOrFail } from "../engine/exec.ts";
import { SERVICE_LABEL } from "../swarm/api.ts";
import { Register } from "./register.ts";

/** Throws if it cannot. Returns warnings. */
export async function checkCanJoinEdge(docker: Docker, { owner, site }: StepContext): Promise<string[]> {
  if (!site) return [];
  const { join, name } = owner;
  const [edge] = join ? [await edgeToJoin(docker, join)] : await runningEdges([docker], owner);
  if (!edge) return [];
  const [capabilities, sites] = await Promise.all([
    capabilitiesAt(edge, site),
    Register.inside(docker, join ?? name, edge).sites(),
  ]);
  // Its own certificate is a secret, so only the switch can tell whether it shares another's.
  refuseUnfitEdge(
    site,
    join,
    capabilities,
    sites.map(({ certificateNames: _, ...rest }) => rest),
  );
  if (!site.needs || !capabilities || hasPortsOf(site.needs, capabilities)) return [];
  const ports = capabilities.https ? capabilities.ports : { http: capabilities.ports.http };
  const written = Object.entries(ports).map(([key, port]) => `${key}: ${port}`);
  return [
    `The edge of ${join} listens on other ports than the URL of ${owner.id} has. Unless a firewall forwards them, set ports: { ${written.join(", ")} }.`,
  ];
}

export function refuseUnfitEdge(
  site: Site,
  join: string | undefined,
  capabilities: EdgeCapabilities | undefined,
  sites: readonly Site[],
): void {
  if (site.needs) {
    // An owner has its claim from its first release with this firsthop until its destroy.
    if (!capabilities || !sites.some(({ name }) => name === join))
      throw new Failure(
        `${join} takes no guests until it has been deployed with this version of firsthop. Deploy it first.`,
      );
    const [lack] = unmetNeeds(site.needs, capabilities);
    if (lack) {
      throw new Failure(
        `${site.id} needs ${lack}, which the edge of ${join} does not have. Set that in its description, or change tls, domain or app.assets in this one.`,
      );
    }
  }
  const clashes = clashesWith(site, sites);
  if (clashes.length > 0) throw new Failure(clashes.join("\n"));
}

/** Asking for the version takes a command, so that is done only for a `site` that needs a recent one. */
export async function capabilitiesAt(
  edge: Docker.Container,
  site?: Site,
): Promise<EdgeCapabilities | undefined> {
  const { Config, HostConfig } = await edge.inspect();
  const published = (port: number) => Number(HostConfig.PortBindings?.[`${port}/tcp`]?.[0]?.HostPort ?? 0);
  const capabilities = capabilitiesIn(Config.Cmd ?? [], {
    http: published(EDGE.httpPort),
    https: published(EDGE.httpsPort),
  });
  if (!capabilities || !site?.needs?.assets) return capabilities;
  const version = versionOf(await execOrFail(edge, ["traefik", "version"]));
  return { ...capabilities, assets: isAtLeast(version, ASSETS_SINCE) };
}

export async function edgeToJoin(docker: Docker, join: string): Promise<Docker.Container> {
  const [edge] = await listEdges(docker, { id: join, name: join });
  if (edge?.Labels[SERVICE_LABEL])
    throw new Failure(`${join} is on a swarm, whose edge takes no guests. Use ports of your own.`);
  if (edge?.State === "running") return docker.getContainer(edge.Id);
  if (edge) {
    throw new Failure(
      `The Traefik of ${join} is ${edge.State}. Wait for its deploy, or run "firsthop drift ${edge.Labels[LABELS.environment]} --repair" in its project.`,
    );
  }
  const all = (await docker.listContainers()).filter((each) => isEdge(roleOf(each)));
  const names = all.map(({ Labels }) => `"${Labels[LABELS.name]}"`).join(", ");
  throw new Failure(
    `edge.join is "${join}", and no environment of that name has a Traefik on this engine. Deploy that one first${names && `, or join one of: ${names}`}.`,
  );
}
