/** What a set of changes does to the running site. Each line is Markdown. */

import { exactly } from "../../../agent/text.ts";
import { componentsOf, isTask } from "../../../stacks/components/index.ts";
import type { DataRisk } from "../../../stacks/description/data-loss.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { hostsOf } from "../../../stacks/description/guests.ts";
import { addressOf } from "../../../stacks/terraform/templates.ts";
import { isServedBy } from "../../../traefik/hosts.ts";
import { migrationRisks } from "../../migrations/destructive.ts";
import { whyUnwatched } from "../../watch/unwatched.ts";
import { without } from "../differences.ts";
import type { Comparison } from "./compare.ts";
import { describedRisks, volumeRisks } from "./data-risks.ts";
import { code } from "./markdown.ts";
import type { ResourceChange } from "./resources.ts";

export interface Impact {
  readonly restarts: readonly string[];
  readonly requestsAtRisk: readonly string[];
  /** What even a release that puts no request at risk does not wait for. */
  readonly cuts: readonly string[];
  readonly risks: readonly DataRisk[];
}

const STOPPED_FIRST = "stopped, then started anew";
const STOPPED_AFTER_DRAIN =
  "the new one takes over with the traffic, and a run that is going is stopped after its `drainTimeout`";
const USED_BY_JOBS = /^docker_(network\.(data|outbound|accessories)|volume\.files\["app)/;

export function impactOf(
  changes: readonly ResourceChange[],
  { before, anonymousVolumes = [], running: live = [], risks = [], ownsSchedulers }: Comparison,
  after: Environment,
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
  // A server that the state does not know is removed, to make way for the one that it creates.
  const displaced = running("create").filter((name) => live.includes(name));
  const replaced = [
    ...new Set([...running("replace"), ...displaced, ...touched("docker_service", "update"), ...moved]),
  ];
  const removed = running("delete").filter((name) => !replaced.includes(name));
  const steps = touched("terraform_data", "replace", "create");
  const components = componentsOf(after);
  const tasks = steps.includes("release") ? components.filter(({ kind }) => isTask(kind.role)) : [];
  const kindAt = (name: string) => components.find(({ id }) => id === name)?.kind;
  const releases = replaced.some((name) => kindAt(name)?.lifecycle === "release");
  const paths = after.swarm ? [] : Object.values(after.app?.volumes ?? {});
  const takenOver = anonymousVolumes.filter((path) => paths.includes(path));
  const stopsFirst = releases && (after.app?.stopFirst || takenOver.length > 0);
  // Only a copy of a template can outlast its release, and only if nothing that it uses is removed.
  const stopsJobs =
    Boolean(after.swarm || ownsSchedulers) ||
    changes.some(
      ({ address, action }) => USED_BY_JOBS.test(address) && ["delete", "replace"].includes(action),
    );
  const restart = (name: string) => {
    const { role = name, title = code(name), replacement = STOPPED_FIRST } = kindAt(name) ?? {};
    const which = name === role ? "" : ` ${code(name.slice(role.length + 1))}`;
    if (stopsFirst && kindAt(name)?.lifecycle === "release") return `${title}${which}: ${STOPPED_FIRST}`;
    return `${title}${which}: ${kindAt(name)?.outlastsRelease && stopsJobs ? STOPPED_AFTER_DRAIN : replacement}`;
  };
  const drains = !stopsFirst && replaced.some((name) => kindAt(name)?.traffic === "routed");
  return {
    restarts: [
      ...replaced.map(restart),
      ...removed.map((name) => `${code(name)}: removed`),
      ...(releases && whyUnwatched(after)
        ? [
            `the new release is not watched for errors ${whyUnwatched(after)}, so one that fails requests stays until a rollback`,
          ]
        : []),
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
    cuts:
      drains && after.app
        ? [
            `Requests have ${exactly(after.app.drainTimeout)} to finish (\`app.drainTimeout\`). What is still open then, such as a WebSocket or an event stream, is closed.`,
            ...(after.swarm ? ["On a swarm, a download that is cut can take minutes to fail."] : []),
          ]
        : [],
    risks: [
      ...touched("docker_volume", "replace", "delete").flatMap((name) => volumeRisks(name, after, before)),
      ...(releases ? without(anonymousVolumes, takenOver) : []).map((path) => ({
        text: `the new release starts without what is in ${code(path)}, a VOLUME of the serving image; the deploy deletes nothing that was written there, and stops unless \`app.volumes\`, \`app.writable\` or \`allowDataLoss\` says otherwise`,
      })),
      ...(before ? describedRisks(before, after) : []),
      ...(tasks.length > 0 ? migrationRisks(after) : []),
      ...risks,
    ],
  };
}

function* edgeMove({ join: was }: Environment, { join }: Environment): Generator<string> {
  if (was === join) return;
  yield was
    ? `the edge of ${code(was)} stops serving it, and ${join ? `that of ${code(join)}` : "its own"} may have to order certificates first`
    : `every request fails from when its Traefik stops until that of ${code(join as string)} has its routes and certificates`;
}
