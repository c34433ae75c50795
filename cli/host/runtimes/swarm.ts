import type Docker from "dockerode";
import type { Swarm as Settings } from "../../../stacks/description/schema.ts";
import { LABELS, REVISION_VARIABLE } from "../../../stacks/names.ts";
import type { StepContext } from "../../../stacks/steps.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { connect, unlessMissing } from "../engine/connect.ts";
import { ownedBy } from "../engine/containers.ts";
import {
  addressesOf,
  isWanted,
  listNodes,
  listServices,
  listTasks,
  SERVICE_NAME_LABEL,
  type Service,
  taskName,
} from "../swarm/api.ts";
import { Cluster } from "../swarm/cluster.ts";
import { releaseDroppedVolumes } from "../swarm/ended-tasks.ts";
import { waitUntilRunning } from "../swarm/health.ts";
import { checkOverlay } from "../swarm/overlay.ts";
import { checkDataNode, identify, labelNodes, type Member } from "../swarm/placement.ts";
import { haltService, replaceTask, resumeService } from "../swarm/scale.ts";
import { ofService } from "./blueprint.ts";
import type { Blueprint, Runtime, Unit, UnreachableReplica, WaitOptions } from "./runtime.ts";
import { CREATION_TIMEOUT_MS } from "./single-host.ts";

/** A removed service's containers stop within their own time-out, which is at most a store's. */
const REMOVAL_TIMEOUT_MS = 90_000;

export class Swarm implements Runtime {
  readonly docker: Docker;
  readonly discoveryMs = 10_000;
  readonly stopCommand = "docker service rm";
  readonly #context: StepContext;
  readonly #settings: Settings;
  readonly #members = new Map<string | undefined, Promise<Member>>();

  constructor(docker: Docker, context: StepContext, settings: Settings) {
    this.docker = docker;
    this.#context = context;
    this.#settings = settings;
  }

  async check(): Promise<void> {
    const [manager] = await Promise.all([this.#member(), this.#edgeMembers()]);
    checkDataNode(await listNodes(this.docker), manager.nodeId, this.#context.owner);
    await checkOverlay(manager, this.#context, this.#settings.encrypted);
  }

  async place(): Promise<void> {
    await labelNodes(await this.#member(), await this.#edgeMembers(), this.#context.owner);
  }

  async edgeEngines(): Promise<Docker[]> {
    return (await this.#edgeMembers()).map(({ docker }) => docker);
  }

  async units(): Promise<Unit[]> {
    const { services, tasks } = await this.#workloads();
    services.sort((a, b) => Date.parse(b.CreatedAt) - Date.parse(a.CreatedAt));
    return services.map(({ ID, Spec }) => ({
      Id: ID,
      name: Spec.Name,
      role: Spec.Labels[LABELS.role] ?? "",
      networks: (Spec.TaskTemplate.Networks ?? []).map(({ Target }) => Target),
      addresses: tasks.filter(({ ServiceID }) => ServiceID === ID).flatMap(addressesOf),
    }));
  }

  async blueprint(name: string): Promise<Blueprint> {
    return ofService(this.docker, this.#context.owner, await this.docker.getService(name).inspect());
  }

  readonly halt = (name: string) => haltService(this.docker, name);
  readonly resume = (name: string) => resumeService(this.docker, name);
  readonly restart = replaceTask;

  async snapshot(name: string): Promise<() => Promise<void>> {
    const service = this.docker.getService(name);
    const { Spec }: Service = await service.inspect();
    return async () => {
      const current: Service | undefined = await unlessMissing(service.inspect());
      if (current) await service.update({ _query: { version: current.Version.Index }, _body: Spec });
      else await this.docker.createService(Spec as Docker.CreateServiceOptions);
    };
  }

  /** Waits for its containers on this node too, so that no successor shares a volume with them. */
  async remove(name: string): Promise<void> {
    await unlessMissing(this.docker.getService(name).remove());
    const filters = { label: [`${SERVICE_NAME_LABEL}=${name}`] };
    await poll(REMOVAL_TIMEOUT_MS, async () => (await this.docker.listContainers({ filters })).length === 0);
  }

  async waitForService(name: string, revision: string, timeoutMs: number): Promise<void> {
    const mark = `${REVISION_VARIABLE}=${revision}`;
    const created = await poll(CREATION_TIMEOUT_MS, async () => {
      const found: Service | undefined = await unlessMissing(this.docker.getService(name).inspect());
      return found?.Spec.TaskTemplate.ContainerSpec.Env?.includes(mark) === true;
    });
    if (!created) throw new Failure(`${name} was not created. Terraform's own error says why.`);
    await waitUntilRunning(this.docker, name, timeoutMs, { mark });
    await releaseDroppedVolumes(this.docker, name);
  }

  /** Swarm calls a task running only after its first health check, which is steady enough. */
  waitForRelease(name: string, timeoutMs: number, { isNew }: WaitOptions): Promise<void> {
    return waitUntilRunning(this.docker, name, timeoutMs, { isNew });
  }

  async engines(): Promise<Docker[]> {
    return (await this.#reach()).members.map(({ docker }) => docker);
  }

  async everywhere(): Promise<Docker> {
    return new Cluster(this.docker, await this.engines());
  }

  async unreachableReplicas(): Promise<UnreachableReplica[]> {
    const [{ members }, { services, tasks }, nodes] = await Promise.all([
      this.#reach(),
      this.#workloads(),
      listNodes(this.docker),
    ]);
    return tasks
      .filter(({ NodeID }) => !members.some(({ nodeId }) => nodeId === NodeID))
      .map((task) => {
        const { Labels = {}, Image, Env = [] } = task.Spec.ContainerSpec;
        const node = nodes.find(({ ID }) => ID === task.NodeID);
        return {
          name: taskName(services.find(({ ID }) => ID === task.ServiceID)?.Spec.Name ?? "", task),
          labels: Labels,
          node: node ? `${node.Description.Hostname} (${node.Status.Addr})` : "no node",
          state: node && node.Status.State !== "ready" ? "on a lost node" : task.Status.State,
          since: task.Status.Timestamp,
          image: Image.replace(/@.*/, ""),
          env: Env,
        };
      });
  }

  async faults(): Promise<string[]> {
    const [{ faults }, nodes] = await Promise.all([this.#reach(), listNodes(this.docker)]);
    const lost = nodes.filter(({ Status }) => Status.State !== "ready");
    return [
      ...lost.map(
        ({ Description, Status }) => `The node ${Description.Hostname} (${Status.Addr}) is ${Status.State}.`,
      ),
      ...faults,
    ];
  }

  async #workloads() {
    await this.#member();
    const services = await listServices(this.docker, ownedBy(this.#context.owner));
    return { services, tasks: (await listTasks(this.docker, services)).filter(isWanted) };
  }

  /** With no address, the manager. */
  #member(host?: string): Promise<Member> {
    const open = async () => {
      if (host === undefined) return identify(this.docker, this.#context.engine.host ?? "The engine");
      const manager = await this.#member();
      const member = await identify(await connect({ ...this.#context.engine, host }), host, manager);
      return member.nodeId === manager.nodeId ? manager : member;
    };
    const member = this.#members.get(host) ?? open();
    this.#members.set(host, member);
    return member;
  }

  async #edgeMembers(): Promise<Member[]> {
    const { edges } = this.#settings;
    return distinct(
      await Promise.all((edges.length > 0 ? edges : [undefined]).map((host) => this.#member(host))),
    );
  }

  /** A node that does not answer must not stop a command: that is when it is needed. */
  async #reach(): Promise<{ members: Member[]; faults: string[] }> {
    const members = [await this.#member()];
    const faults: string[] = [];
    const hosts = new Set([...this.#settings.edges, ...this.#settings.nodes]);
    for (const outcome of await Promise.allSettled([...hosts].map((host) => this.#member(host)))) {
      if (outcome.status === "fulfilled") members.push(outcome.value);
      else faults.push(outcome.reason.message);
    }
    return { members: distinct(members), faults };
  }
}

function distinct(members: readonly Member[]): Member[] {
  return [...new Map(members.map((member) => [member.nodeId, member])).values()];
}
