/**
 * Moves an environment from one major version's server and data to another's. It keeps a restore's record, with these stages:
 *
 * - `stopping`: the old data and the old server's container are in place, and may be shut to clients.
 * - `replacing`: both clusters are whole and either container may be there. The app has written to neither since the copy.
 * - `starting`: the new server is healthy, and may have taken writes. From here nothing goes back unasked.
 */
import { componentsOf } from "../../../stacks/components/index.ts";
import { dockerName } from "../../../stacks/names.ts";
import { logMasker, stopAppAndServers } from "../../backups/restore/live.ts";
import {
  type Found,
  isKept,
  type PostgresVersion,
  type Server,
  type Slot,
  type Stage,
  type Upgrade,
  wayOnOrBack,
} from "../../backups/restore/records.ts";
import { advance, beginRecord, finish, type LiveJob, mark, rollBack } from "../../backups/restore/replace.ts";
import { claimReplaced } from "../../backups/restore/restore.ts";
import { putBack, servingUnit, swap } from "../../backups/restore/swap.ts";
import { dropCachedSessions } from "../../backups/restore/valkey.ts";
import type { Deploy } from "../../deploy/deploy.ts";
import { beforeServersChange } from "../../deploy/preflight.ts";
import { startStage } from "../../ship/progress.ts";
import type { Session } from "../../ship/session.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { withLogger } from "../../terminal/log.ts";
import { copyCluster } from "./copy.ts";
import { checkUpgrade, postgresOf, survey } from "./trial.ts";

export type UpgradeRecord = Found & { readonly upgrade: Upgrade };

export interface Outcome {
  readonly serving: PostgresVersion;
  /** The record that holds the other version's data. */
  readonly kept?: UpgradeRecord;
  readonly problems: readonly string[];
}

interface Shipping {
  readonly session: Session;
  readonly deploy: Deploy;
  /** Runs Terraform, which replaces the server and starts all that is stopped. */
  apply(): Promise<void>;
}

export class Move {
  readonly #job: LiveJob;
  readonly #shipping: Shipping;
  #hasLock = true;

  constructor(job: LiveJob, shipping: Shipping) {
    this.#job = job;
    this.#shipping = shipping;
    void job.lock.lost.then(() => {
      this.#hasLock = false;
    });
  }

  async upgrade(): Promise<Outcome> {
    const { from, to, slot } = await this.#stage("Try the new image", async () => {
      const checked = await checkUpgrade(this.#job, this.#shipping.deploy);
      await this.#copy({ isTrial: true });
      return checked;
    });
    return this.resume(
      await this.#begin(`the upgrade from Postgres ${from.major} to ${to.major}`, slot, { from, to }),
    );
  }

  async undo(record: UpgradeRecord): Promise<Outcome> {
    if (!isKept(record) && record.stage !== "starting") return this.#abandon(record);
    const { live } = await survey(this.#shipping.deploy);
    const { from, to } = record.upgrade;
    if (live.major !== to.major)
      throw new Failure(
        `That record goes back from Postgres ${to.major}, and the data is of ${live.major}. Name another that "firsthop status ${this.#job.host.owner.id}" lists.`,
      );
    const old = record.slots[0] as Slot;
    const slot = {
      ...old,
      live: { ...old.live, path: live.name },
      incoming: old.replaced,
      replaced: { ...old.replaced, path: `.replaced-${this.#job.id}` },
      destination: old.live,
    };
    await claimReplaced(this.#job, record);
    const title = `the return from Postgres ${to.major} to ${from.major}`;
    return this.resume(await this.#begin(title, slot, { from: to, to: from }, record), record);
  }

  /** Takes a record from its stage to its end. `undone` is the record whose data comes back. */
  async resume(record: UpgradeRecord, undone?: Found): Promise<Outcome> {
    const job = this.#job;
    const { host } = job;
    const mask = await logMasker(host);
    const slot = record.slots[0] as Slot;
    const server = slot.server as Server;
    const oldServer = record.stage === "stopping" ? await host.runtime.snapshot(server.unit) : undefined;
    const problems: string[] = [];
    let { stage } = record;
    const reach = async (next: Stage) => {
      // First, so that a failure in between is taken for the later stage.
      stage = next;
      await advance(job, record, next);
    };
    try {
      await mark(job);
      if (stage !== "starting") await this.#stopClients(record);
      if (stage === "stopping" && !record.undoes) {
        await host.runtime.resume(server.unit);
        await host.runtime.waitForRelease(server.unit, server.startTimeoutMs, {});
        problems.push(...(await this.#stage("Copy the data", () => this.#copy({ isTrial: false }))));
      }
      if (stage !== "starting") {
        await host.runtime.halt(server.unit);
        if (stage === "replacing") await putBack(job, [slot]);
        await reach("replacing");
        await swap(job, slot);
      }
      await this.#deploy(async () => {
        if (stage === "starting") return;
        if (undone) await this.#fitEarlierData(record, undone);
        await reach("starting");
      });
    } catch (error) {
      const way = await this.#afterFailure({ ...record, stage }, oldServer);
      throw new Failure(mask(`${reasonOf(error)}\n${way}`));
    }
    // The deploy has started the app, so `finish` need not say that it does.
    problems.push(
      ...(await withLogger(
        () => {},
        () => finish(job, record, undone),
      )),
    );
    return { serving: record.upgrade.to, kept: record, problems: problems.map(mask) };
  }

  /** Goes back from an upgrade that was cut short before the new version served. */
  async #abandon(record: UpgradeRecord): Promise<Outcome> {
    const job = this.#job;
    const mask = await logMasker(job.host);
    await this.#stopClients(record);
    await this.#putBack(record);
    // The container may be the new version's, or gone, so the deploy must come before the app can start.
    if (record.stage === "replacing") await this.#deploy(() => advance(job, record, "stopping"));
    const problems = await rollBack(job, { ...record, stage: "stopping" });
    if (record.stage === "stopping") await this.#shipping.apply();
    return { serving: record.upgrade.from, problems: problems.map(mask) };
  }

  /** Brings the old version back if that loses nothing. Returns how things stand. */
  async #afterFailure(record: UpgradeRecord, oldServer?: () => Promise<void>): Promise<string> {
    const job = this.#job;
    const way = wayOnOrBack(job.host.owner, record);
    if (!oldServer || record.stage === "starting" || !this.#hasLock) return way;
    const { major } = record.upgrade.from;
    try {
      await this.#putBack(record);
      await oldServer();
      await advance(job, record, "stopping");
      const problems = await rollBack(job, { ...record, stage: "stopping" });
      return [`Postgres ${major} is back, with all of its data.`, ...problems].join("\n");
    } catch (error) {
      return `Postgres ${major} could not be brought back (${reasonOf(error)}).\n${way}`;
    }
  }

  /** The server is stopped at any stage, as only a restart opens it to clients again. */
  async #putBack({ slots, stage }: Found): Promise<void> {
    for (const { server } of slots) if (server) await this.#job.host.runtime.halt(server.unit);
    if (stage === "replacing") await putBack(this.#job, slots);
  }

  async #begin(
    title: string,
    slot: Slot,
    versions: Pick<Upgrade, "from" | "to">,
    undoes?: Found,
  ): Promise<UpgradeRecord> {
    const { before, environment } = this.#shipping.deploy;
    const deployed = before?.environment ?? environment;
    const clients = componentsOf(deployed)
      .filter(({ kind, workload }) => kind.isForeign && workload.networks.includes("data"))
      .map(({ name, workload }) => ({
        unit: dockerName(deployed, name),
        startTimeoutMs: workload.startTimeoutMs,
        isStore: false,
      }));
    const upgrade = { ...versions, clients };
    return { ...(await beginRecord(this.#job, { title, slots: [slot], upgrade, undoes })), upgrade };
  }

  async #stopClients({ slots, upgrade: { clients } }: UpgradeRecord): Promise<void> {
    const { deploy } = this.#shipping;
    // A failed deploy would bring these back by itself, whichever data is in place.
    await deploy.once(beforeServersChange);
    for (const server of [slots[0]?.server as Server, ...clients]) deploy.fallbacks.delete(server.unit);
    await this.#stage("Stop the app", () => stopAppAndServers(this.#job.host, clients));
  }

  #copy({ isTrial }: { isTrial: boolean }): Promise<string[]> {
    const { session, deploy } = this.#shipping;
    return copyCluster(this.#job, {
      postgres: postgresOf(deploy.environment),
      interruption: session.interruption,
      isTrial,
    });
  }

  /** `beforeClients` runs once the server is healthy, and before anything that writes to it starts. */
  #deploy(beforeClients: () => Promise<unknown>): Promise<void> {
    const { deploy, apply } = this.#shipping;
    deploy.onStoresReady = beforeClients;
    return apply();
  }

  /** As after the undo of a restore: the data is from before later releases, and before later sign-ins. */
  async #fitEarlierData({ before }: Found, undone: Found): Promise<void> {
    const { host, target } = this.#job;
    const app = undone.before.release !== before.release && (await servingUnit(host));
    if (app) await target.migrate(await host.runtime.blueprint(app));
    await dropCachedSessions(host);
  }

  async #stage<T>(name: string, work: () => Promise<T>): Promise<T> {
    const end = startStage(this.#shipping.session.tell, name);
    const [outcome] = await Promise.allSettled([work()]);
    end(outcome.status === "fulfilled");
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  }
}
