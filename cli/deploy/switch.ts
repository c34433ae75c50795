/** The last step of a deploy: moves the traffic to the new release, and ends the old one. */

import type Docker from "dockerode";
import { isRelease } from "../../stacks/components/index.ts";
import type { Owner } from "../../stacks/names.ts";
import type { NewRelease, StepContext, StepInput } from "../../stacks/steps.ts";
import { replicasIn } from "../../traefik/balancer.ts";
import { type Routes, routesIn } from "../../traefik/routes.ts";
import { asWritten, prefixOf } from "../../traefik/written.ts";
import { awaitedRestore, haltIfAwaiting } from "../backups/awaiting.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { keepingMaintenance } from "../maintenance/carry.ts";
import { letJobsFinish, removeSchedulers } from "../schedules/finish.ts";
import { handOverSchedules } from "../schedules/hand-over.ts";
import { removeRetiredKey } from "../secrets/backup-password.ts";
import { dropOldPasswords } from "../secrets/store-passwords.ts";
import { Failure, Unfinished } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import { brokenRelease } from "../watch/failure.ts";
import { homePageFault } from "../watch/home.ts";
import { isJudged, Watch } from "../watch/watch.ts";
import { checkOwnCertificate } from "./certificate.ts";
import { closeCutConnections } from "./cut-connections.ts";
import type { Deploy } from "./deploy.ts";
import { drain } from "./drain.ts";
import { awaitRelease } from "./health.ts";
import { asFailed, asServing } from "./history/outcome.ts";
import { orWarn, recordSwitch } from "./history/record.ts";
import { forget } from "./history/tidy.ts";
import { abandonRelease, removeReleases, stopReleases } from "./retire.ts";
import { removeUnusedSecretFiles } from "./secret-files.ts";
import { type Claim, claim } from "./sites/claim.ts";
import { awaitEdge, openEdge, type SiteEdge } from "./sites/edge.ts";
import { formerEdges, formerRoutes, leaveEdge, type Visited } from "./sites/leave.ts";
import { publish } from "./sites/publish.ts";

/** From here on the new release may have the traffic, so a deploy is better finished than interrupted. */
export const SWITCH_STAGE = "Switch the routes";

export async function switchRoutes(deploy: Deploy, input: StepInput<"switch">): Promise<void> {
  const [edge] = await Promise.all([openEdge(deploy.runtime, input), deploy.markUnfinished()]);
  await awaitEdge(edge);
  const phases = new Switch(deploy, input, edge, await presentRoutes(deploy.docker, input.owner, edge));
  try {
    await phases.claimDomains();
    await phases.awaitNewRelease();
    await phases.compareHomePages();
    await phases.publishRoutes();
    await phases.watchErrors();
  } catch (error) {
    throw error instanceof Failure ? await phases.abandon(error) : error;
  }
  deploy.commit();
  await phases.leaveOldDomains();
  await phases.retireOldRelease();
  await phases.retireOldSecrets();
  deploy.phase = "finished";
}

interface PresentRoutes {
  /** The site's routes file in each of the edge's containers. */
  readonly files: readonly string[];
  /** The edges that it is moving away from. */
  readonly formerEdges: readonly Visited[];
  /** All of that as one text, which names the replicas that are serving. */
  readonly text: string;
}

async function presentRoutes(docker: Docker, owner: Owner, edge: SiteEdge): Promise<PresentRoutes> {
  const [files, former] = await Promise.all([
    Promise.all(edge.containers.map((container) => readRoutesFile(container, owner))),
    formerEdges(docker, owner),
  ]);
  const elsewhere = await Promise.all(former.map((each) => formerRoutes(docker, each)));
  return { files, formerEdges: former, text: [...files, ...elsewhere].join() };
}

class Switch {
  readonly #deploy: Deploy;
  readonly #input: StepInput<"switch">;
  readonly #edge: SiteEdge;
  readonly #present: PresentRoutes;
  /** Undefined where the environment is only an edge. */
  readonly #release: (StepContext & NewRelease) | undefined;
  readonly #newNames: readonly string[];
  /** Then only the routes or the servers have changed, and a failure must not remove the release. */
  readonly #isServingAlready: boolean;
  /** The release's ID in the host's history. */
  readonly #recorded: Promise<string | undefined> | undefined;
  readonly #awaitsRestore: Promise<boolean>;
  #claim: Claim | undefined;
  #wasUndone = false;
  /** Absent where no old release is serving beside a new one. */
  #watch: Watch | undefined;

  constructor(deploy: Deploy, input: StepInput<"switch">, edge: SiteEdge, present: PresentRoutes) {
    const { release } = input;
    this.#deploy = deploy;
    this.#input = input;
    this.#edge = edge;
    this.#present = present;
    this.#release = release && { ...input, ...release };
    this.#newNames = release ? [...release.app, ...release.workers] : [];
    this.#isServingAlready = this.#newNames.some((name) => present.text.includes(name));
    this.#recorded = release && orWarn(recordSwitch(deploy, release.app, present.text));
    this.#awaitsRestore = awaitedRestore(deploy.docker, input.owner).then(Boolean);
  }

  /** This also connects the edge to a guest's network, without which it cannot ask the new replicas. */
  async claimDomains(): Promise<void> {
    const { routes, domains, site } = this.#input;
    const certificateNames = routes.tls?.certificates?.flatMap((pair) => checkOwnCertificate(pair, domains));
    if (site)
      this.#claim = await claim(this.#deploy.docker, this.#edge, this.#input, { ...site, certificateNames });
  }

  async awaitNewRelease(): Promise<void> {
    const { runtime } = this.#deploy;
    // A release that was stopped to await a restore cannot be asked.
    if (!this.#release || ((await this.#awaitsRestore) && this.#isServingAlready)) return;
    // Terraform leaves a stopped container as it is.
    await Promise.all(this.#newNames.map((name) => runtime.resume(name)));
    await awaitRelease(runtime, this.#edge.containers, this.#release, !this.#isServingAlready);
  }

  async compareHomePages(): Promise<void> {
    const [edge] = this.#edge.containers;
    const release = this.#release;
    const old = replicasIn(
      routesIn(this.#present.files[0] ?? "")?.http.services,
      prefixOf(this.#input.owner),
    );
    if (!edge || !release || old.length === 0 || this.#isServingAlready) return;
    const sides = {
      edge,
      target: release.health,
      old,
      fresh: release.replicas.map((name) => `${name}:${release.health.port}`),
    };
    this.#watch = new Watch(this.#deploy, sides);
    const [fault] = await Promise.all([isJudged(this.#deploy) && homePageFault(sides), this.#watch.ready()]);
    if (fault) throw await brokenRelease(this.#deploy, release, fault);
  }

  async publishRoutes(): Promise<void> {
    const { docker, runtime } = this.#deploy;
    const { owner, site } = this.#input;
    if (this.#release) log(SWITCH_STAGE, "stage");
    // Its schedules must be the serving ones when a restore starts it, and no visitor may reach it before.
    if ((await this.#awaitsRestore) && !this.#isServingAlready)
      await handOverSchedules(docker, owner, this.#release?.workers ?? []);
    await haltIfAwaiting(runtime, owner);
    await this.#serve(asWritten(owner, site?.domains ?? [], this.#input.routes));
  }

  /** If the new release is clearly worse, the old routes come back, and the new replicas finish their requests. */
  async watchErrors(): Promise<void> {
    const fault = await this.#watch?.run();
    const release = this.#release;
    if (!fault || !release) return;
    log("Switch back", "stage");
    await this.#serve(routesIn(this.#present.files[0] ?? "") as Routes);
    this.#wasUndone = true;
    const { docker, runtime } = this.#deploy;
    const isNew = (name: string) => this.#newNames.includes(name);
    const fresh = (await runtime.units()).filter(({ name }) => isNew(name));
    if (!(await drain(this.#edge.containers, fresh, release.drainTimeoutMs, "The undone release"))) {
      await stopReleases(runtime, release, isNew);
      await closeCutConnections(docker, release, this.#edge.containers, fresh);
    }
    await this.#watch?.close("undone");
    throw await brokenRelease(this.#deploy, release, fault);
  }

  /** Returns the failure, with what is serving. */
  async abandon(error: Failure): Promise<Unfinished> {
    const { runtime } = this.#deploy;
    const release = this.#release;
    await this.#claim?.undo();
    if (release && !this.#isServingAlready) {
      await asFailed(runtime, release, { id: await this.#recorded, error }, async () => {
        await removeReleases(runtime, release, this.#newNames);
        await abandonRelease(this.#deploy, release);
      });
    }
    // A stopped replica has no address.
    const isServing = ({ name, addresses }: Unit) =>
      addresses.length > 0 && this.#present.text.includes(name);
    const oldServes = (await this.#oldRelease()).some(isServing);
    return new Unfinished(
      error.message,
      `The routes are ${this.#wasUndone ? "as they were" : "unchanged"}${oldServes ? ", and the previous release is still serving" : ""}.`,
    );
  }

  /** Gives up the domains that it no longer has, and the edges that it is no longer a guest of. */
  async leaveOldDomains(): Promise<void> {
    const { files, formerEdges } = this.#present;
    if (this.#release)
      log(files.some(Boolean) || formerEdges.length > 0 ? "Drain the old release" : "Finish", "stage");
    await this.#claim?.keep();
    for (const edge of formerEdges)
      await leaveEdge(this.#deploy.docker, this.#input, edge, this.#release?.drainTimeoutMs);
  }

  async retireOldRelease(): Promise<void> {
    const { docker, runtime } = this.#deploy;
    const context = this.#release ?? { ...this.#input, isBuilt: false, secrets: [] };
    const id = await this.#recorded;
    const workers = (await this.#awaitsRestore) ? [] : (this.#release?.workers ?? []);
    const drained = handOverSchedules(docker, context.owner, workers).then(() =>
      Promise.all([this.#drain(), letJobsFinish(docker, context.owner, workers)]),
    );
    const noted = this.#watch?.close("kept");
    let staying = this.#newNames;
    await asServing(runtime, context, id, drained, async ([{ old, isDrained }, finishing]) => {
      staying = [...staying, ...finishing];
      const orphans = this.#deploy.orphansAmong(old).map(({ name }) => name);
      for (const name of orphans) log(`Removing ${name}, left by an interrupted deploy`);
      await removeReleases(runtime, context, orphans);
      await stopReleases(runtime, context, (name) => !staying.includes(name));
      if (!isDrained) await closeCutConnections(docker, context, this.#edge.containers, old);
    });
    await Promise.all([noted, removeSchedulers(docker, context.owner, staying)]);
    if (!this.#release) await forget(this.#deploy, context);
  }

  async retireOldSecrets(): Promise<void> {
    const deploy = this.#deploy;
    await Promise.all([
      removeUnusedSecretFiles(deploy.docker, this.#input.owner, this.#release?.secretsVolume),
      dropOldPasswords(deploy, this.#input),
      removeRetiredKey(deploy),
    ]);
  }

  #serve(routes: Routes): Promise<void> {
    return keepingMaintenance(this.#deploy, routes, () =>
      publish(this.#edge, this.#input.owner, routes, this.#present.files),
    );
  }

  async #oldRelease(): Promise<Unit[]> {
    const units = await this.#deploy.runtime.units();
    return units.filter(({ name, role }) => isRelease(role) && !this.#newNames.includes(name));
  }

  async #drain(): Promise<{ old: Unit[]; isDrained: boolean }> {
    const old = await this.#oldRelease();
    const timeoutMs =
      this.#release?.drainTimeoutMs ?? this.#deploy.before?.environment.app?.drainTimeout ?? 0;
    return { old, isDrained: await drain(this.#edge.containers, old, timeoutMs) };
  }
}
