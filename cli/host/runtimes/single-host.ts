import type Docker from "dockerode";
import { isRelease, isServer } from "../../../stacks/components/index.ts";
import { REVISION_VARIABLE } from "../../../stacks/names.ts";
import { copyName, isTemplateName, TEMPLATE_SUFFIX } from "../../../stacks/runtimes/template.ts";
import type { StepContext } from "../../../stacks/steps.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { unlessMissing, unlessStatus } from "../engine/connect.ts";
import {
  idInState,
  isFinishing,
  nameOf,
  ownedBy,
  recreate,
  removeContainer,
  roleOf,
  stopContainer,
} from "../engine/containers.ts";
import { waitUntilHealthy } from "../engine/health.ts";
import { SERVICE_LABEL } from "../swarm/api.ts";
import { ofContainer } from "./blueprint.ts";
import { createCopy, removeWithOwnFiles } from "./copies.ts";
import type { Blueprint, Runtime, Unit, WaitOptions } from "./runtime.ts";

/** Terraform creates the containers while a step waits, which takes a second or two. */
export const CREATION_TIMEOUT_MS = 120_000;

export class SingleHost implements Runtime {
  readonly docker: Docker;
  readonly discoveryMs = 0;
  readonly stopCommand = "docker stop";
  readonly #context: StepContext;

  constructor(docker: Docker, context: StepContext) {
    this.docker = docker;
    this.#context = context;
  }

  // With one node there is nothing to choose, and nothing out of reach.
  readonly check = async () => {};
  readonly place = async () => {};
  readonly edgeEngines = async () => [this.docker];
  readonly engines = async () => [this.docker];
  readonly everywhere = async () => this.docker;
  readonly unreachableReplicas = async () => [];
  readonly faults = async () => [];

  async units(): Promise<Unit[]> {
    const all = await this.docker.listContainers({ all: true, filters: ownedBy(this.#context.owner) });
    // A template stands for its unit only while it has no copy.
    const hasCopy = (name: string) =>
      isTemplateName(name) && all.some((each) => nameOf(each) === copyName(name));
    const isUnit = (each: Docker.ContainerInfo) =>
      (isServer(roleOf(each)) || isRelease(roleOf(each))) && !isFinishing(each) && !hasCopy(nameOf(each));
    // After a move from a swarm, its last release runs until Terraform removes the services.
    return all
      .filter((each) => isUnit(each) && !each.Labels[SERVICE_LABEL])
      .map((container) => {
        const { Networks } = container.NetworkSettings;
        return {
          Id: idInState(container),
          name: copyName(nameOf(container)),
          role: roleOf(container),
          networks: Object.keys(Networks),
          addresses: Object.values(Networks).flatMap(({ IPAddress }) => IPAddress || []),
        };
      });
  }

  async blueprint(name: string): Promise<Blueprint> {
    return ofContainer(await this.docker.getContainer(name).inspect());
  }

  readonly halt = (name: string) => stopContainer(this.docker.getContainer(name));
  readonly restart = (container: Docker.Container) => container.restart();

  async resume(name: string): Promise<void> {
    const container = this.docker.getContainer(name);
    const { State } = (await unlessMissing(container.inspect())) ?? {};
    if (!State || State.Status === "created") await createCopy(this.docker, this.#context, name);
    if (State?.Paused) await container.unpause();
    else if (!State?.Running) await container.start().catch(unlessStatus(304));
  }

  async snapshot(name: string): Promise<() => Promise<void>> {
    const container = this.docker.getContainer(name);
    const before = await container.inspect();
    return async () => {
      if ((await unlessMissing(container.inspect()))?.Id !== before.Id) {
        await removeContainer(container);
        await recreate(this.docker, before);
      }
      await this.resume(name);
    };
  }

  async remove(name: string): Promise<void> {
    const found = await unlessMissing(this.docker.getContainer(name).inspect());
    if (found) await removeWithOwnFiles(this.docker, found);
    await removeContainer(this.docker.getContainer(name + TEMPLATE_SUFFIX));
  }

  async waitForService(name: string, revision: string, timeoutMs: number): Promise<void> {
    const container = this.docker.getContainer(name);
    const started = await poll(CREATION_TIMEOUT_MS, async () => {
      const found = await unlessMissing(container.inspect());
      if (!found?.Config.Env.includes(`${REVISION_VARIABLE}=${revision}`)) return false;
      if (found.State.Error) throw new Failure(`${name} could not start: ${found.State.Error}`);
      // Terraform leaves a stopped or paused container as it is.
      if (found.State.Status === "exited" || found.State.Paused) await this.resume(name);
      return found.State.Status !== "created";
    });
    if (!started) throw new Failure(`${name} was not created. Terraform's own error says why.`);
    await waitUntilHealthy(container, timeoutMs);
  }

  waitForRelease(name: string, timeoutMs: number, options: WaitOptions): Promise<void> {
    return waitUntilHealthy(this.docker.getContainer(name), timeoutMs, options);
  }
}
