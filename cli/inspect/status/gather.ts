import type Docker from "dockerode";
import { backupStatus } from "../../../agent/backups/status.ts";
import type { ValkeyStatus } from "../../../agent/health/facts.ts";
import { MAKE_ROOM } from "../../../agent/health/host.ts";
import { ACTIVITY_SQL, postgresStatusOf } from "../../../agent/health/postgres.ts";
import { INFO_SECTIONS, valkeyStatusIn } from "../../../agent/health/valkey.ts";
import { scheduleStatus } from "../../../agent/schedules/status.ts";
import type { Answer } from "../../../middleware/monitor/protocol.ts";
import { componentsOf, isRouted, isTask } from "../../../stacks/components/index.ts";
import { postgresKind } from "../../../stacks/components/postgres.ts";
import { valkeyKind } from "../../../stacks/components/valkey.ts";
import { hostsOf } from "../../../stacks/description/guests.ts";
import { LABELS } from "../../../stacks/names.ts";
import { valkeyCli } from "../../../valkey/scripts.ts";
import { readReport } from "../../backups/agent.ts";
import { restoreStatus } from "../../backups/restore/status.ts";
import { servedCertificate } from "../../host/certificate.ts";
import { anonymousVolumes } from "../../host/engine/anonymous-volumes.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { isFinishing, nameOf, roleOf, runningEdges } from "../../host/engine/containers.ts";
import { exec } from "../../host/engine/exec.ts";
import { withCurrentHealth } from "../../host/engine/health.ts";
import { lastExit } from "../../host/engine/last-exit.ts";
import { isKeptTag } from "../../host/history/kept-images.ts";
import { type ReleaseRecord, readHistory } from "../../host/history/read.ts";
import type { Host } from "../../host/host.ts";
import { asNamed, deployedContainers, groupsOf } from "../../host/locate.ts";
import { runSql } from "../../host/psql.ts";
import { ask } from "../../host/replica.ts";
import type { UnreachableReplica } from "../../host/runtimes/runtime.ts";
import { maintenanceStatus } from "../../maintenance/state.ts";
import { readSchedules } from "../../schedules/records.ts";
import { reasonOf } from "../../terminal/failure.ts";
import { bansIn } from "../limits/bans.ts";
import { readRoom } from "./disks.ts";
import { sharingOf } from "./edge.ts";
import type { ContainerStatus, Observed } from "./types.ts";
import { countingRequests, usageOf } from "./usage.ts";

const STORE_TIMEOUT_MS = 5000;
/** The engine needs a little room to run a command in a container. */
const NO_ROOM = `The host's disk is full, and the engine cannot look into the containers. ${MAKE_ROOM}`;

/** Reads only. A part that cannot be read is reported as such, since that is when this is run. */
export async function observe(host: Host): Promise<Observed> {
  const { docker, environment, runtime } = host;
  const unread = new Set<string>();
  const attempt = <T>(what: string, reading: Promise<T>) =>
    reading.catch(unlessStatus(404, 409)).catch((error) => void unread.add(whyUnread(what, error)));

  // A scheduler that was left to finish its job exits when that ends.
  const listed = (await deployedContainers(host)).filter(
    (each) => !isTask(roleOf(each)) && (!isFinishing(each) || each.State === "running"),
  );
  const running = listed.filter(({ State }) => State === "running");
  const [edge] = await runningEdges([docker], environment);
  const [valkeyServer, postgresServer] = [valkeyKind, postgresKind].map(({ role }) => {
    const found = running.find((container) => roleOf(container) === role);
    return found && docker.getContainer(found.Id);
  });
  const domains = edge && environment.tls ? hostsOf(environment) : [];
  const [
    rollback,
    maintenance,
    nodeFaults,
    distant,
    found,
    valkey,
    postgres,
    certificates,
    recorded,
    agent,
    room,
    sharing,
    restores,
  ] = await Promise.all([
    attempt("The record of releases", servingRollback(host)),
    attempt("The state of maintenance", maintenanceStatus(host)),
    runtime.faults(),
    runtime.unreachableReplicas(),
    Promise.all(listed.map((container) => containerStatus(host, container))),
    valkeyServer ? valkeyStatus(valkeyServer) : null,
    postgresServer && postgresStatusOf(runSql(postgresServer, ACTIVITY_SQL, "postgres", STORE_TIMEOUT_MS)),
    Promise.all(domains.map((domain) => servedCertificate(edge as Docker.Container, domain))),
    attempt("The schedules' records", readSchedules(host)),
    attempt("The agent's report", readReport(host, "facts")),
    readRoom(host),
    attempt("The edge's register of sites", sharingOf(host, edge)),
    attempt("The records of restores", restoreStatus(host)),
  ]);

  // After the rest, whose commands in the containers would count as their load.
  const measuring = Promise.all(
    running.map(async (each) => [nameOf(each), await usageOf(docker.getContainer(each.Id))] as const),
  );
  const counted = await attempt("Traefik's metrics", countingRequests(host, edge, measuring));
  const usage = new Map(await measuring);
  const containers = found
    .flat()
    .map(({ bans: _, ...container }) => ({ ...container, ...usage.get(container.name) }));
  return {
    rollback,
    containers: [...containers, ...distant.map((replica) => distantStatus(host, replica))],
    // Their silence would be the engine's, and not their own.
    ...(!unread.has(NO_ROOM) && { valkey, postgres, certificates }),
    schedules: recorded?.map(({ scheduler, records }) => scheduleStatus(scheduler, records)) ?? [],
    backups: agent?.report && backupStatus(agent.report, agent.now),
    ...agent?.facts,
    // The agent has counted for longer, but a guest's may not read the edge's counters.
    traffic: (!environment.join && agent?.facts?.traffic) || counted?.traffic,
    requestsSinceStart: counted?.requestsSinceStart,
    restores,
    maintenance,
    nodeFaults,
    ...room,
    bans: bansIn(found.flat()),
    ...sharing,
    unread: [...unread],
  };
}

function whyUnread(what: string, error: unknown): string {
  const reason = reasonOf(error).trim();
  return /no space left on device/i.test(reason) ? NO_ROOM : `${what} could not be read: ${reason}`;
}

async function servingRollback({ docker, environment }: Host): Promise<ReleaseRecord | undefined> {
  const serving = (await readHistory(docker, environment)).find(({ outcome }) => outcome === "serving");
  if (!serving?.isRollback) return undefined;
  // Once the code is reverted to that image, a deploy has nothing to release.
  const { image, send } = environment.app ?? {};
  const described = image && !send ? await unlessMissing(docker.getImage(image).inspect()) : undefined;
  return described?.Id === serving.imageId ? undefined : serving;
}

const hasLimiter = ({ app }: Host["environment"], role: string) => app?.limiter && isRouted(role);

/** Swarm calls a replica running only while it is healthy. */
function distantStatus({ environment }: Host, replica: UnreachableReplica): ContainerStatus {
  const { name, state, since: startedAt, image, labels, node } = replica;
  const [role = "", group = role] = groupsOf(environment, asNamed(replica));
  const limiterReason = `it is on ${node}, whose engine is not in swarm.nodes or does not answer`;
  return {
    ...{ name, role, group, state, startedAt, image, restarts: 0, release: labels[LABELS.release] },
    health: state === "running" ? "healthy" : "none",
    ...(hasLimiter(environment, role) && { limiter: "no answer", limiterReason }),
  };
}

/** Empty for one that a deploy has just removed. */
async function containerStatus(
  { docker, environment }: Host,
  listed: Docker.ContainerInfo,
): Promise<(ContainerStatus & Partial<Pick<Answer, "bans">>)[]> {
  const container = docker.getContainer(listed.Id);
  const details = await unlessMissing(container.inspect());
  if (!details) return [];
  const { State, RestartCount, Image } = await withCurrentHealth(container, details);
  const [role = "", group = role] = groupsOf(environment, listed);
  const runs = State.Status === "running";
  const tags = (await unlessMissing(docker.getImage(Image).inspect()))?.RepoTags ?? [];
  const described =
    componentsOf(environment).find(({ name }) => name === group)?.image ?? environment.app?.image;
  return [
    {
      name: nameOf(listed),
      role,
      group,
      state: State.Status,
      health: (runs && State.Health?.Status) || "none",
      restarts: RestartCount,
      ...(RestartCount > 0 && { lastExit: await lastExit(docker, details) }),
      startedAt: State.StartedAt,
      image:
        tags.find((tag) => tag === described) ??
        tags.find((tag) => !isKeptTag(tag)) ??
        tags[0] ??
        Image.slice(0, 19),
      release: isFinishing(listed) ? undefined : listed.Labels[LABELS.release],
      anonymousVolumes: anonymousVolumes([listed]).map(({ path }) => path),
      ...(hasLimiter(environment, role) && runs && (await limiterStatus(container))),
    },
  ];
}

async function limiterStatus(
  replica: Docker.Container,
): Promise<Pick<ContainerStatus, "limiter" | "limiterReason"> & Partial<Pick<Answer, "bans">>> {
  try {
    const answers = await ask(replica, { action: "state" });
    const worst = answers.find(({ store }) => store !== "shared");
    return { limiter: worst?.store ?? "shared", limiterReason: worst?.reason, bans: bansIn(answers) };
  } catch (error) {
    return { limiter: "no answer", limiterReason: (error as Error).message };
  }
}

async function valkeyStatus(valkey: Docker.Container): Promise<ValkeyStatus | null> {
  const command = valkeyCli("info", ...INFO_SECTIONS);
  const reply = await exec(valkey, command, { timeoutMs: STORE_TIMEOUT_MS }).catch(() => undefined);
  return valkeyStatusIn(reply?.stdout ?? "");
}
