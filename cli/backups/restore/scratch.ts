/** A drill's target: copies of the environment's volumes and servers, on a network that leads nowhere. */

import type Docker from "dockerode";
import { componentsOf, fileVolumesOf, hasData, isForeign } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { dockerName, type Mount } from "../../../stacks/names.ts";
import { unlessMissing, unlessStatus } from "../../host/engine/connect.ts";
import { textOfFrames } from "../../host/engine/exec.ts";
import { unhealthyReport, waitUntilHealthy } from "../../host/engine/health.ts";
import { runTask, startTask } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { unitCalled } from "../../host/locate.ts";
import type { Lock } from "../../host/lock/lock.ts";
import type { Blueprint } from "../../host/runtimes/runtime.ts";
import { migrationFault } from "../../migrations/migrate.ts";
import { loginOf } from "../../secrets/store-passwords.ts";
import { Failure } from "../../terminal/failure.ts";
import type { Job, Target } from "./job.ts";
import { migrationLike, ON_RESTORED_DATA } from "./migrate.ts";
import { drillNetwork, recordVolume, type Server } from "./records.ts";
import { giveToItsUser } from "./swap.ts";
import { loadingVolume } from "./volume.ts";

const MOUNTED_AT = "/.firsthop-scratch";

const serversIn = (environment: Environment) =>
  componentsOf(environment).filter(({ kind }) => hasData(kind.role) || isForeign(kind.role));

/**
 * An anonymous volume for each one that a restore writes to. One container has them all, and the others share its
 * volumes, so the engine removes them with the last container even if the drill is killed.
 */
export function scratchMounts(environment: Environment, id: string): Mount<string>[] {
  const names = [
    ...serversIn(environment).flatMap(({ kind }) =>
      hasData(kind.role) ? dockerName(environment, kind.role) : [],
    ),
    ...fileVolumesOf(environment).flatMap((each) => [
      dockerName(environment, each.key),
      loadingVolume(environment, each),
    ]),
    recordVolume(environment, id),
  ];
  return names.map((name) => ({ volume: "", target: `${MOUNTED_AT}/${name}` }));
}

export class Scratch implements Target {
  readonly helperSettings;
  /** What the drill could not try. */
  readonly notes: string[] = [];
  readonly #job: Job;
  readonly #volumes: ReadonlyMap<string, string>;
  readonly #started = new Map<string, Docker.Container>();
  #network?: Promise<string>;

  /** `holder` is the container that has the `scratchMounts`. */
  constructor(id: string, host: Host, lock: Lock, holder: Docker.ContainerInspectInfo) {
    this.#job = { id, host, lock, target: this };
    this.helperSettings = { volumesFrom: [holder.Id] };
    this.#volumes = new Map(holder.Mounts.map(({ Destination, Name = "" }) => [Destination, Name]));
  }

  volume(name: string): string {
    const scratch = this.#volumes.get(`${MOUNTED_AT}/${name}`);
    if (!scratch)
      throw new Failure(`${name} is on the host and not in the description. Deploy, and drill again.`);
    return scratch;
  }

  /** An accessory may use the stores, so those start too, empty if the backup does not hold them. */
  async start(servers: readonly Server[]): Promise<void> {
    await this.#start((unit, isStore) => isStore || servers.some((each) => each.unit === unit));
  }

  async migrate(app: Blueprint): Promise<void> {
    const { host, lock } = this.#job;
    const { environment } = host;
    const migration = migrationLike(app, environment);
    if (!migration) return;
    if (environment.postgres === "external" || environment.valkey === "external")
      return void this.notes.push(
        "The migration was not tried, since it would reach the live external store.",
      );
    await this.#start(() => true);
    console.error(`Migrating: ${migration.command.join(" ")}`);
    const task = { ...migration, ...(await this.#isolated(migration)), lockId: lock.id };
    const outcome = await runTask(host.runtime.docker, host, task, (container) => this.#remove(container));
    const fault = migrationFault(migration, outcome, `${ON_RESTORED_DATA}, with no way to the internet`);
    if (fault) throw fault;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#started.values()].map((container) => this.#remove(container)));
    if (this.#network)
      await unlessMissing(this.#job.host.runtime.docker.getNetwork(await this.#network).remove());
  }

  async #start(isWanted: (unit: string, isStore: boolean) => boolean): Promise<void> {
    const { host, lock } = this.#job;
    for (const { name, kind, workload, files = [] } of serversIn(host.environment)) {
      const unit = (await unitCalled(host, name))?.name;
      if (!unit || this.#started.has(unit) || !isWanted(unit, hasData(kind.role))) continue;
      for (const { key, setting } of files)
        await giveToItsUser(this.#job, setting, this.volume(dockerName(host.owner, key)));
      const blueprint = await host.runtime.blueprint(unit);
      const container = await startTask(host.runtime.docker, host, {
        ...blueprint,
        ...(await this.#isolated(blueprint)),
        env: { ...blueprint.env, ...(await loginOf(host.runtime.docker, host.owner, kind.role)) },
        removesItself: true,
        alias: workload.alias,
        lockId: lock.id,
      });
      this.#started.set(unit, container);
      // The engine removes a container that ends, with its log, so the log is followed from the start.
      const log = container.logs({ stdout: true, stderr: true, follow: true }).then(textOfFrames, () => "");
      await waitUntilHealthy(container, workload.startTimeoutMs, { isNew: true }).catch(async () => {
        await this.#remove(container);
        const lastLines = (await log).split("\n").slice(-20).join("\n");
        throw new Failure(
          unhealthyReport(`${name} does not become healthy on the restored data.`, "", lastLines),
        );
      });
    }
  }

  /** Settings that keep a container from all that is live. It may still read the tools and the secrets. */
  async #isolated({ mounts }: Pick<Blueprint, "mounts">) {
    const { host } = this.#job;
    // Without the environment's labels, so that a deploy does not take it for an orphan.
    this.#network ??= host.runtime.docker
      .createNetwork({ Name: drillNetwork(host.owner), Internal: true, CheckDuplicate: true })
      .catch(unlessStatus(409))
      .then(() => drillNetwork(host.owner));
    return {
      ...this.helperSettings,
      isExpendable: true,
      networks: [await this.#network],
      mounts: mounts.map((mount) =>
        mount.readOnly ? mount : { ...mount, volume: this.volume(mount.volume) },
      ),
    };
  }

  #remove(container: Docker.Container): Promise<void> {
    return container.remove({ force: true, v: true }).catch(unlessStatus(404, 409));
  }
}
