/** What a set of changes does to the running site. Each line is Markdown. */
import { isDeepStrictEqual } from "node:util";
import { componentsOf, fileVolumesOf, isTask, KINDS } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { hostsOf } from "../../../stacks/description/guests.ts";
import { dockerName, FILE_VOLUMES } from "../../../stacks/names.ts";
import { addressOf } from "../../../stacks/terraform/templates.ts";
import { isServedBy } from "../../../traefik/hosts.ts";
import { without } from "../differences.ts";
import type { Comparison } from "./compare.ts";
import { code } from "./markdown.ts";
import type { ResourceChange } from "./resources.ts";

export interface Impact {
  readonly restarts: readonly string[];
  readonly requestsAtRisk: readonly string[];
  readonly dataAtRisk: readonly string[];
}

const STOPPED_FIRST = "stopped, then started anew";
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
  const components = componentsOf(after);
  const tasks = steps.includes("release") ? components.filter(({ kind }) => isTask(kind.role)) : [];
  const kindAt = (name: string) => components.find(({ id }) => id === name)?.kind;
  const releases = replaced.some((name) => kindAt(name)?.lifecycle === "release");
  const paths = after.swarm ? [] : Object.values(after.app.volumes);
  const takenOver = namelessVolumes.filter((path) => paths.includes(path));
  const stopsFirst = releases && (after.app.stopFirst || takenOver.length > 0);
  const restart = (name: string) => {
    const { role = name, title = code(name), replacement = STOPPED_FIRST } = kindAt(name) ?? {};
    const which = name === role ? "" : ` ${code(name.slice(role.length + 1))}`;
    const how = stopsFirst && kindAt(name)?.lifecycle === "release" ? STOPPED_FIRST : replacement;
    return `${title}${which}: ${how}${isUpgraded(name) ? FROM_UPGRADE : ""}`;
  };
  return {
    restarts: [
      ...replaced.map(restart),
      ...removed.map((name) => `${code(name)}: removed`),
      ...tasks.map(({ kind }) => `${kind.title} ${kind.replacement}`),
    ],
    requestsAtRisk: [
      ...new Set(replaced.flatMap((name) => kindAt(name)?.interruption?.plan ?? [])),
      ...(stopsFirst
        ? [
            `every request fails until the new release is healthy, as the serving one stops first${takenOver.length > 0 ? ` for its files in ${takenOver.map((path) => code(path)).join(" and ")} to be taken over` : ""}`,
          ]
        : []),
      ...(before ? edgeMove(before, after) : []),
      ...touched("docker_network", "replace").map((name) => `the network ${code(name)} is made anew`),
      ...(before ? hostsOf(before) : [])
        .filter((domain) => !hostsOf(after).some((other) => isServedBy(domain, other)))
        .map((domain) => `${code(domain)} is no longer served`),
    ],
    dataAtRisk: [
      ...touched("docker_volume", "replace", "delete").flatMap((name) => volumeRisk(name, after, before)),
      ...(before ? lostFiles(before, after) : []),
      ...(releases ? without(namelessVolumes, takenOver) : []).map(
        (path) =>
          `the new release starts without what is in ${code(path)}, a VOLUME of the serving image; the deploy deletes nothing that was written there, and stops unless \`app.volumes\`, \`app.writable\` or \`allowDataLoss\` says otherwise`,
      ),
      ...(before ? movedData(before, after) : []),
    ],
  };
}

function* edgeMove({ join: was }: Environment, { join }: Environment): Generator<string> {
  if (was === join) return;
  yield was
    ? `the edge of ${code(was)} stops serving it, and ${join ? `that of ${code(join)}` : "its own"} may have to order certificates first`
    : `every request fails from when its Traefik stops until that of ${code(join as string)} has its routes and certificates`;
}

function volumeRisk(name: string, environment: Environment, before = environment): string[] {
  const all = KINDS.flatMap(({ data, volumes }) =>
    [environment, before].flatMap((each) => volumes?.(each) ?? []).map((each) => ({ ...each, data })),
  );
  const { isDisposable, data } = all.find(({ key }) => key === name) ?? {};
  if (isDisposable || name === "secret_files" || name === FILE_VOLUMES) return [];
  return [deletion(name, data !== undefined && !environment.allowDataLoss)];
}

/** Those that are removed or renamed, or whose environment is. */
function lostFiles(before: Environment, after: Environment): string[] {
  const kept = fileVolumesOf(after).map(({ key }) => dockerName(after, key));
  return fileVolumesOf(before)
    .filter(({ key }) => !kept.includes(dockerName(before, key)))
    .map(({ setting }) => deletion(setting, !after.allowDataLoss));
}

function deletion(name: string, isGuarded: boolean): string {
  const guard = isGuarded ? "; the deploy refuses unless `allowDataLoss` is set" : "";
  return `the volume ${code(name)} would be DELETED${guard}`;
}

function* movedData(before: Environment, after: Environment): Generator<string> {
  if (before.engine !== after.engine) yield "the engine changes, and no data moves with it";
  if (!isDeepStrictEqual(before.backend, after.backend))
    yield "the backend changes; move the state before you deploy";
  for (const kind of KINDS) yield* kind.dataRisks?.(before, after) ?? [];
}
