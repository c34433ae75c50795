import type Docker from "dockerode";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { unlessMissing } from "../engine/connect.ts";
import { textOfFrames } from "../engine/exec.ts";
import { HealthTimeout, unhealthyReport } from "../engine/health.ts";
import {
  isRunning,
  isUsable,
  isWanted,
  listNodes,
  listTasks,
  SERVICE_LABEL,
  type Service,
  type Task,
} from "./api.ts";

const LISTEN_MS = 2000;
const MOST_LINES = 40;

/**
 * Waits until every task is healthy, which is when Swarm calls it running. Gives up at once if one fails;
 * if `isNew`, also if one did earlier. Only tasks with `mark` among their variables count.
 */
export async function waitUntilRunning(
  docker: Docker,
  name: string,
  timeoutMs: number,
  { mark, isNew }: { mark?: string; isNew?: boolean },
): Promise<void> {
  const service: Service = await docker.getService(name).inspect();
  const replicas = service.Spec.Mode.Replicated?.Replicas;
  const hasFailed = ({ Status }: Task) => ["failed", "rejected", "complete"].includes(Status.State);
  const earlier = isNew ? [] : (await listTasks(docker, [service])).filter(hasFailed).map(({ ID }) => ID);
  let failed: Task | undefined;
  let late: Task | undefined;

  const settled = await poll(timeoutMs, async () => {
    const [all, nodes] = await Promise.all([listTasks(docker, [service]), listNodes(docker)]);
    const isLost = ({ NodeID }: Task) => nodes.some((node) => node.ID === NodeID && !isUsable(node));
    const isCurrent = ({ Spec }: Task) => !mark || Spec.ContainerSpec.Env?.includes(mark);
    const wanted = all.filter((task) => isWanted(task) && !isLost(task));
    failed = all.find((task) => isCurrent(task) && hasFailed(task) && !earlier.includes(task.ID));
    late = wanted.find((task) => !isCurrent(task) || !isRunning(task));
    return failed !== undefined || (!late && wanted.length >= (replicas ?? 1));
  });
  if (settled && !failed) return;

  const { State = "missing", Err } = (failed ?? late)?.Status ?? {};
  const reason = Err?.replace(/^task: /, "") ?? `a task is ${State}`;
  const fault = failed
    ? `${State === "rejected" ? "could not start" : "crashed"} (${reason})`
    : `was not healthy within ${timeoutMs / 1000} s (${reason})`;
  const [said, log] = await Promise.all([lastHealthCheck(docker, service), lastLogLines(docker, name)]);
  const report = unhealthyReport(`${name} ${fault}.`, said, log);
  throw failed ? new Failure(report) : new HealthTimeout(report);
}

/** Only a container's own node has this. */
async function lastHealthCheck(docker: Docker, { ID }: Service): Promise<string> {
  const filters = { label: [`${SERVICE_LABEL}=${ID}`] };
  const [local] = await docker.listContainers({ all: true, filters });
  const details = local && (await unlessMissing(docker.getContainer(local.Id).inspect()));
  return details?.State.Health?.Log?.at(-1)?.Output.trim() ?? "";
}

/** Swarm leaves out a task that never became healthy, unless its log is followed. */
async function lastLogLines(docker: Docker, name: string): Promise<string> {
  const stream = await docker.getService(name).logs({ stdout: true, stderr: true, follow: true, tail: 20 });
  return (await textOfFrames(stream, AbortSignal.timeout(LISTEN_MS)))
    .split("\n")
    .slice(-MOST_LINES)
    .join("\n");
}
