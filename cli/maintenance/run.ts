import { whereServed } from "../../stacks/description/edge-only.ts";
import { edgeCount } from "../../stacks/description/swarm-conflicts.ts";
import { openHost } from "../host/host.ts";
import type { Project } from "../project/project.ts";
import { Failure } from "../terminal/failure.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { edgesOn, turnOff, turnOn } from "./edges.ts";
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

  const since = asked && (await maintenanceStatus(host))?.since;
  const wanted = asked && { ...asked, since: since ?? asked.since };
  await Promise.all(edges.map((edge) => (wanted ? turnOn(edge, host, wanted) : turnOff(edge, owner))));

  const maintenance = await maintenanceStatus(host);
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
