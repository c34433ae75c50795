import type Docker from "dockerode";
import type { Answer } from "../../../middleware/monitor/protocol.ts";
import { memoryOf, parseInfo } from "../../../middleware/monitor/valkey-memory.ts";
import { componentsOf, isRouted, isTask } from "../../../stacks/components/index.ts";
import { valkeyKind } from "../../../stacks/components/valkey.ts";
import { hostsOf } from "../../../stacks/description/guests.ts";
import { LABELS } from "../../../stacks/names.ts";
import { valkeyCli } from "../../../valkey/scripts.ts";
import { readReport } from "../../backups/agent.ts";
import { restoreStatus } from "../../backups/restore/status.ts";
import { backupStatus } from "../../backups/status.ts";
import { servedCertificate } from "../../host/certificate.ts";
import { anonymousVolumes } from "../../host/engine/anonymous-volumes.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { nameOf, roleOf, runningEdges } from "../../host/engine/containers.ts";
import { exec } from "../../host/engine/exec.ts";
import { withCurrentHealth } from "../../host/engine/health.ts";
import { lastExit } from "../../host/engine/last-exit.ts";
import { isKeptTag } from "../../host/history/kept-images.ts";
import { type ReleaseRecord, readHistory } from "../../host/history/read.ts";
import type { Host } from "../../host/host.ts";
import { asNamed, deployedContainers, groupsOf } from "../../host/locate.ts";
import { ask } from "../../host/replica.ts";
import type { UnreachableReplica } from "../../host/runtimes/runtime.ts";
import { maintenanceStatus } from "../../maintenance/state.ts";
import { readSchedules } from "../../schedules/records.ts";
import { scheduleStatus } from "../../schedules/status.ts";
import { bansIn } from "../limits/bans.ts";
import { readDisks } from "./disks.ts";
import { sharingOf } from "./edge.ts";
import type { ContainerStatus, Observed, ValkeyStatus } from "./types.ts";

const VALKEY_TIMEOUT_MS = 5000;

/** Reads only. A part that does not answer is reported as such, since that is when this is run. */
export async function observe(host: Host): Promise<Observed> {
  const { docker, environment, runtime } = host;
  const listed = (await deployedContainers(host)).filter((container) => !isTask(roleOf(container)));
  const [edge] = await runningEdges([docker], environment);
  const found = listed.find(
    (container) => roleOf(container) === valkeyKind.role && container.State === "running",
  );
  const store = found && docker.getContainer(found.Id);
  const [
    rollback,
    maintenance,
    nodeFaults,
    distant,
    containers,
    valkey,
    certificates,
    recorded,
    backedUp,
    disks,
    sharing,
    restores,
  ] = await Promise.all([
    servingRollback(host),
    maintenanceStatus(host).catch(unlessStatus(404, 409)),
    runtime.faults(),
    runtime.unreachableReplicas(),
    Promise.all(listed.map((container) => containerStatus(host, container))),
    store ? valkeyStatus(store) : null,
    edge && environment.tls
      ? Promise.all(hostsOf(environment).map((domain) => servedCertificate(edge, domain)))
      : [],
    readSchedules(host),
    readReport(host),
    readDisks(host),
    sharingOf(host, edge).catch(unlessStatus(404, 409)),
    restoreStatus(host),
  ]);
  const schedules = recorded.map(({ scheduler, records }) => scheduleStatus(scheduler, records));
  const all = [
    ...containers.flat().map(({ bans: _, ...container }) => container),
    ...distant.map((replica) => distantStatus(host, replica)),
  ];
  return {
    rollback,
    containers: all,
    valkey,
    certificates,
    schedules,
    backups: backedUp && backupStatus(backedUp),
    restores,
    maintenance,
    nodeFaults,
    disks,
    bans: bansIn(containers.flat()),
    ...sharing,
  };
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
      release: listed.Labels[LABELS.release],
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
  const command = valkeyCli("info", "memory", "persistence");
  const reply = await exec(valkey, command, { timeoutMs: VALKEY_TIMEOUT_MS }).catch(() => undefined);
  const info = parseInfo(reply?.stdout ?? "");
  if (!info.used_memory) return null;
  return {
    ...memoryOf(info),
    loading: info.loading === "1",
    aof: {
      enabled: info.aof_enabled === "1",
      lastWriteOk: info.aof_last_write_status === "ok",
      lastRewriteOk: info.aof_last_bgrewrite_status === "ok",
      rewriting: info.aof_rewrite_in_progress === "1",
      bytes: Number(info.aof_current_size ?? 0),
    },
  };
}
