import { whereServed } from "../../stacks/description/edge-only.ts";
import { edgeCount } from "../../stacks/description/swarm-conflicts.ts";
import { type Maintenance, RESERVE } from "../../traefik/maintenance.ts";
import { type Host, openHost } from "../host/host.ts";
import type { Project } from "../project/project.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import type { Edge } from "./edge-files.ts";
import { edgesOn, turnOff, turnOn } from "./edges.ts";
import { giveUpReserve, refillReserve, roomAt } from "./full-disk.ts";
import { type MaintenanceFlags, readFlags } from "./options.ts";
import { describeVisits, maintenanceProblems, maintenanceStatus } from "./state.ts";

/** Takes no lock: it is needed most while a deploy or a restore holds that. */
export async function setMaintenance(
  id: string,
  state: "on" | "off",
  project: Promise<Project>,
  options: MaintenanceFlags & OutputOptions,
): Promise<void> {
  if (state === "off" && [options.page, options.retryAfter, options.allow].some((flag) => flag !== undefined))
    throw new Failure('--page, --retry-after and --allow go with "on". Leave them out to turn it off.');
  const asked = state === "on" ? await readFlags(options, new Date()) : undefined;
  const host = await openHost(id, await project);
  const { runtime, owner, environment } = host;
  if (!environment.app && asked)
    throw new Failure(
      `${id} has no app to put a page in front of. Turn maintenance on for each guest that needs it.`,
    );
  const edges = await edgesOn(await runtime.engines(), owner);
  if (edges.length === 0) {
    throw new Failure(
      `Traefik is not running in ${id}, so nothing was changed. Deploy it, or run "firsthop drift ${id} --repair".`,
    );
  }

  const maintenance = await change(host, edges, asked);
  const missed = edgeCount(environment) - edges.length;
  const problems = [
    ...(missed > 0
      ? [`${missed} of the edges could not be reached. Run this again once they are back.`]
      : []),
    ...(maintenance ? maintenanceProblems(id, maintenance) : []),
  ];
  const lines = maintenance
    ? [
        `${id} (${environment.url}) is in maintenance.`,
        describeVisits(maintenance),
        `End it with "firsthop maintenance ${id} off".`,
      ]
    : [`Maintenance is off: ${id} (${whereServed(environment)}) is open to everyone.`];
  report(options, {
    data: { environment: id, maintenance, problems },
    text: [...lines, ...problems].join("\n"),
    found: problems.length > 0,
  });
}

/** Gives the status after the change. That is read before a reserve is refilled, which may leave no room to read it. */
async function change(host: Host, found: readonly Edge[], asked: Maintenance | undefined) {
  const edges = await Promise.all(
    found.map(async (edge) => ({ ...edge, ...(await roomAt(edge.container)) })),
  );
  try {
    await Promise.all(edges.map(({ container, isFull }) => isFull && giveUpReserve(container)));
    const since = asked && (await maintenanceStatus(host))?.since;
    const wanted = asked && { ...asked, since: since ?? asked.since };
    await Promise.all(edges.map((edge) => (wanted ? turnOn(edge, host, wanted) : turnOff(edge, host.owner))));
    return await maintenanceStatus(host);
  } catch (error) {
    if (!/no space left/i.test(reasonOf(error))) throw error;
    throw new Failure(
      `The host's disk is full, and something took the room that was kept for maintenance. Free a few megabytes, and run this again.\n${reasonOf(error)}`,
    );
  } finally {
    const spent = edges.filter(({ reserveBytes }) => reserveBytes < RESERVE.bytes);
    await Promise.all(spent.map(({ container }) => refillReserve(container)));
  }
}
