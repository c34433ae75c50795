/** A scheduler that is running a job when its release is replaced stays until that job ends, and then exits. */

import type Docker from "dockerode";
import { LABELS, type Owner } from "../../stacks/names.ts";
import { scheduleKind } from "../../stacks/schedules/component.ts";
import { FINISH_SIGNAL, HOLDS_LOCK } from "../../stacks/schedules/scheduler.ts";
import { BUSYBOX, SECRETS_DIRECTORY } from "../../stacks/steps.ts";
import { isAnonymous } from "../host/engine/anonymous-volumes.ts";
import { unlessStatus } from "../host/engine/connect.ts";
import {
  FINISHING_SUFFIX,
  isFinishing,
  listContainers,
  nameOf,
  stopContainer,
} from "../host/engine/containers.ts";
import { exec } from "../host/engine/exec.ts";
import { removeWithOwnFiles } from "../host/runtimes/copies.ts";
import { log } from "../terminal/log.ts";

type Listed = Docker.ContainerInfo;

/** After the hand-over to the `serving` units. Returns the names of the containers that must be left running. */
export async function letJobsFinish(
  docker: Docker,
  owner: Owner,
  serving: readonly string[],
): Promise<string[]> {
  const all = await listCopies(docker, owner);
  const isServing = (each: Listed) => serving.includes(nameOf(each));
  const replaced = all.filter((each) => each.State === "running" && !isServing(each));
  const spared = replaced.map(async (old) => {
    const container = docker.getContainer(old.Id);
    if (!(await hasJob(container))) return [];
    const successor = all.find((each) => isServing(each) && groupOf(each) === groupOf(old));
    if (!successor || !usesOnlyWhatStays(old, successor)) {
      log(
        `${nameOf(old)} is running a job, but its schedule, or a network or volume that it uses, is being removed. The job has its drainTimeout to end.`,
      );
      return [];
    }
    const name = isFinishing(old) ? nameOf(old) : await retireAfterJob(container, nameOf(old));
    log(`${name} goes on until its job ends`);
    return [name];
  });
  return (await Promise.all(spared)).flat();
}

/** Each job gets its `drainTimeout`. These schedulers are no units, so nothing starts them again. */
export async function stopFinishingJobs(docker: Docker, owner: Owner): Promise<void> {
  const finishing = (await listCopies(docker, owner)).filter(isFinishing);
  await Promise.all(finishing.map(({ Id }) => stopContainer(docker.getContainer(Id))));
}

/** Terraform removes only their templates. */
export async function removeSchedulers(
  docker: Docker,
  owner: Owner,
  kept: readonly string[] = [],
): Promise<void> {
  const ended = (await listCopies(docker, owner)).filter((each) => !kept.includes(nameOf(each)));
  await Promise.all(ended.map((each) => removeWithOwnFiles(docker, each)));
}

/** A swarm's schedulers are no copies, and end with their services. */
async function listCopies(docker: Docker, owner: Owner): Promise<Listed[]> {
  const all = await listContainers(docker, owner, (role) => role === scheduleKind.role);
  return all.filter(({ Labels }) => LABELS.template in Labels);
}

const groupOf = (scheduler: Listed) => nameOf(scheduler).replace(/-[0-9a-f]{8}(\.\w+)?$/, "");

/** A scheduler takes the lock before it checks that it is the serving one, so after a hand-over "no" is final. */
async function hasJob(container: Docker.Container): Promise<boolean> {
  const answer = await exec(container, [BUSYBOX, "test", ...HOLDS_LOCK]).catch(unlessStatus(404, 409, 500));
  return answer?.code === 0;
}

/** Terraform could not remove a network or a volume from under it. */
function usesOnlyWhatStays(old: Listed, successor: Listed): boolean {
  const used = ({ Mounts, NetworkSettings }: Listed) => [
    ...Object.values(NetworkSettings.Networks).map(({ NetworkID }) => NetworkID),
    ...Mounts.flatMap(({ Name, Destination }) =>
      Name && !isAnonymous(Name) && Destination !== SECRETS_DIRECTORY ? [Name] : [],
    ),
  ];
  return used(old).every((each) => used(successor).includes(each));
}

/** Returns its new name. That comes last, so the next deploy repeats all of this if it is interrupted. */
async function retireAfterJob(container: Docker.Container, name: string): Promise<string> {
  await container.update({ RestartPolicy: { Name: "no" } });
  await container.kill({ signal: FINISH_SIGNAL }).catch(unlessStatus(409));
  await container.rename({ name: name + FINISHING_SUFFIX });
  return name + FINISHING_SUFFIX;
}
