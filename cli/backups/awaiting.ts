/**
 * An environment that is known to have had data must not serve a new, empty database unasked: visitors would sign up
 * again, and a job might delete the files that no row names. So its app stays stopped until a restore.
 */

import type Docker from "dockerode";
import type { StoredBackup } from "../../agent/backups/catalog.ts";
import { AWAITING_RESTORE, STATE } from "../../agent/backups/state.ts";
import { AGENT_COMMAND } from "../../agent/config.ts";
import { type Piece, replaysOf } from "../../agent/wal/pieces.ts";
import { agentKind } from "../../stacks/components/agent.ts";
import { isRelease } from "../../stacks/components/index.ts";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName, type Owner } from "../../stacks/names.ts";
import type { StepInput } from "../../stacks/steps.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { listContainers } from "../host/engine/containers.ts";
import { exec } from "../host/engine/exec.ts";
import type { TaskContext } from "../host/engine/task.ts";
import { readLedger } from "../host/history/ledger.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { dataResource } from "../project/terraform/state.ts";
import { stopFinishingJobs } from "../schedules/finish.ts";
import { readLastDeploy } from "../state/last-deploy.ts";
import { log } from "../terminal/log.ts";
import { whileBackupsWait } from "./hold.ts";

const REASON = "firsthop.awaiting-restore";

type Step = TaskContext & { readonly lockId: string };

/** An empty volume, with the reason as its label. */
const markerOf = (docker: Docker, owner: Owner) => docker.getVolume(dockerName(owner, "awaiting-restore"));

/** Why the app stays stopped and how to go on, if it does. */
export async function awaitedRestore(docker: Docker, owner: Owner): Promise<string | undefined> {
  const reason = (await unlessMissing(markerOf(docker, owner).inspect()))?.Labels[REASON];
  return (
    reason &&
    `The data of ${owner.id} is new and empty, and ${reason}. Its app stays stopped until "firsthop restore ${owner.id}" has run, with --from-repository or a folder. To serve it as it is, run "firsthop restore ${owner.id} --start-empty".`
  );
}

export async function stopAwaiting(docker: Docker, owner: Owner): Promise<void> {
  await unlessMissing(markerOf(docker, owner).remove());
}

async function awaitRestore(runtime: Runtime, step: Step, reason: string): Promise<void> {
  const { docker } = runtime;
  await docker.createVolume({
    Name: markerOf(docker, step.owner).name,
    Labels: { ...taskLabels(step.owner), [REASON]: reason },
  });
  await whileBackupsWait(docker, step, (onState) => onState(`echo ${AWAITING_RESTORE} >${STATE.cluster}`));
}

/** Stops every replica, worker and schedule if a restore is awaited. */
export async function haltIfAwaiting(runtime: Runtime, owner: Owner): Promise<void> {
  const awaited = await awaitedRestore(runtime.docker, owner);
  if (!awaited) return;
  const release = (await runtime.units()).filter(({ role }) => isRelease(role));
  await Promise.all([
    ...release.map(({ name }) => runtime.halt(name)),
    stopFinishingJobs(runtime.docker, owner),
  ]);
  log(`Warning: ${awaited}`);
}

/** Before Postgres starts on a volume that has no data, and so makes a new cluster. */
export async function noticeNewCluster(runtime: Runtime, step: Step): Promise<void> {
  const backedUp = await whileBackupsWait(runtime.docker, step, (onState) =>
    onState(`cat ${STATE.cluster} 2>/dev/null || :`),
  );
  if (backedUp.trim()) await awaitRestore(runtime, step, "this host has backups of an earlier database");
  await haltIfAwaiting(runtime, step.owner);
}

/** Once the servers are healthy, on an engine that has seen no release of the environment. */
export async function noticeNewHost(
  { docker, runtime, stack, state }: Deploy,
  input: StepInput<"services">,
): Promise<void> {
  const { owner, keepsData } = input;
  if (!keepsData || (await runtime.units()).some(({ role }) => isRelease(role))) return;
  if ((await readLedger(docker, owner)).entries.length > 0) return;
  if (keepsData.hasRepository && (await repositoryHasBackups(docker, owner)))
    return awaitRestore(runtime, input, "the repository has backups of it from another host");
  if (keepsData.mayLoseIt) return;
  const last = readLastDeploy(stack);
  if (dataResource(state, "release")) await awaitRestore(runtime, input, "its state is from another host");
  else if (last && last.engine !== stack.environment.engine)
    await awaitRestore(runtime, input, "this checkout last deployed it to another host");
}

/** A repository that does not open tells nothing. The first backup reports that. */
async function repositoryHasBackups(docker: Docker, owner: Owner): Promise<boolean> {
  const agents = await listContainers(docker, owner, (role) => role === agentKind.role);
  const agent = agents.find(({ State }) => State === "running");
  if (!agent) return false;
  const list = async (...words: string[]) => {
    const command = [...AGENT_COMMAND, ...words];
    const { code, stdout, stderr } = await exec(docker.getContainer(agent.Id), command, {
      timeoutMs: 120_000,
    });
    if (code !== 0) log(`Warning: ${stderr.trim()}`);
    return code === 0 ? JSON.parse(stdout) : null;
  };
  const backups: StoredBackup[] | null = await list("list", "repository");
  if (!backups) return false;
  if (backups.some(({ of }) => of === owner.name)) return true;
  // A host that was lost before its first backup has left only its write-ahead log.
  const pieces: Piece[] = (await list("list-wal", "repository", owner.name)) ?? [];
  const own = await exec(docker.getContainer(agent.Id), ["cat", STATE.series]);
  return replaysOf(pieces).some(({ base }) => base.series !== own.stdout.trim());
}
