/** What a set of changes does to the running site. Each line is Markdown. */
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../../../stacks/description/environment.ts";
import { imageVersion } from "../../../stacks/description/images.ts";
import { addressOf } from "../../../stacks/terraform/templates.ts";
import type { Comparison } from "./compare.ts";
import { code } from "./markdown.ts";
import type { ResourceChange } from "./resources.ts";

export interface Impact {
  readonly restarts: readonly string[];
  readonly requestsAtRisk: readonly string[];
  readonly dataAtRisk: readonly string[];
}

const SERVICES: Readonly<Record<string, [title: string, risk: string]>> = {
  edge: ["Traefik", "every request fails until Traefik is back, and open connections close"],
  valkey: ["Valkey", "until Valkey is back, each replica limits on its own, and queues wait"],
  postgres: ["Postgres", "requests that need the database fail until Postgres is back"],
};

const FROM_UPGRADE = ". This comes from upgrading firsthop, not from your description";

export function impactOf(
  changes: readonly ResourceChange[],
  { before, namelessVolumes = [] }: Comparison,
  after: Environment,
  isUpgraded: (name: string) => boolean,
): Impact {
  const touched = (type: string, ...actions: ResourceChange["action"][]) => [
    ...new Set(
      changes
        .filter(({ address, action }) => address.startsWith(`${type}.`) && actions.includes(action))
        .map(({ address }) => addressOf(address).slice(type.length + 1)),
    ),
  ];
  const running = (...actions: ResourceChange["action"][]) =>
    ["docker_container", "docker_service"].flatMap((type) => touched(type, ...actions));
  // A move to or from a swarm removes each container, and creates a service of its name.
  const moved = running("delete").filter((name) => running("create").includes(name));
  const replaced = [...new Set([...running("replace"), ...touched("docker_service", "update"), ...moved])];
  const removed = running("delete").filter((name) => !replaced.includes(name));
  const steps = touched("terraform_data", "replace", "create");
  const migrates = steps.includes("release") && after.app.migrate !== undefined;
  const restart = (name: string) => {
    if (name === "app")
      return "the app: new replicas take over once healthy, and the old ones finish their requests";
    if (name.startsWith("worker_"))
      return `the worker ${code(name.slice("worker_".length))}: the new one starts before the old one stops`;
    return `${SERVICES[name]?.[0] ?? code(name)}: stopped, then started anew`;
  };
  return {
    restarts: [
      ...replaced.map((name) => restart(name) + (isUpgraded(name) ? FROM_UPGRADE : "")),
      ...removed.map((name) => `${code(name)}: removed`),
      ...(migrates ? ["the migration runs before the new replicas start"] : []),
    ],
    requestsAtRisk: [
      ...replaced.flatMap((name) => SERVICES[name]?.[1] ?? []),
      ...touched("docker_network", "replace").map((name) => `the network ${code(name)} is made anew`),
      ...(before?.domains ?? [])
        .filter((domain) => !after.domains.includes(domain))
        .map((domain) => `${code(domain)} is no longer served`),
    ],
    dataAtRisk: [
      ...touched("docker_volume", "replace", "delete")
        .filter((name) => !["routes", "tools", "secrets", "secret_files", "settled"].includes(name))
        .map((name) => volumeRisk(name, after)),
      ...(replaced.includes("app") ? namelessVolumes : []).map(
        (path) =>
          `the new release starts without what is in ${code(path)}, a VOLUME of the serving image; the deploy deletes nothing that was written there, and stops unless \`app.writable\` or \`allowDataLoss\` says otherwise`,
      ),
      ...(before ? movedData(before, after) : []),
    ],
  };
}

function volumeRisk(name: string, { allowDataLoss }: Environment): string {
  const isGuarded = !allowDataLoss && name in SERVICES;
  return `the volume ${code(name)} would be DELETED${isGuarded ? "; the deploy refuses unless `allowDataLoss` is set" : ""}`;
}

function* movedData(before: Environment, after: Environment): Generator<string> {
  if (before.engine !== after.engine) yield "the engine changes, and no data moves with it";
  if (!isDeepStrictEqual(before.backend, after.backend))
    yield "the backend changes; move the state before you deploy";
  const [had, has] = [before.valkey, after.valkey];
  if (typeof had !== typeof has) yield "the app gets another Valkey, and no sessions or queues move with it";
  if (typeof had === "object" && typeof has === "object" && has.maxMemoryMb < had.maxMemoryMb)
    yield "Valkey gets less memory, and refuses writes if it already holds more";
  const [from, to] = [before, after].map(
    ({ postgres }) => typeof postgres === "object" && imageVersion(postgres.image)[0],
  );
  if (from && to && from !== to)
    yield `Postgres ${to} cannot open the data of ${from}, and will not start; upgrade with a backup and a restore`;
}
