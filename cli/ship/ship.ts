/** Plans, asks and applies: what `deploy`, `rollback` and `destroy` share. */

import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isKnownPublic, registryFor } from "../../stacks/description/images.ts";
import { refuseHalfRestored } from "../backups/restore/records.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { connectHost, type Host } from "../host/host.ts";
import { type Lock, TOKEN_VARIABLE, takeLock } from "../host/lock/lock.ts";
import type { Stack } from "../project/project.ts";
import { type Deployed, readDeployed } from "../project/terraform/deployed.ts";
import { pullState, runTerraform } from "../project/terraform/run.ts";
import { comparisonWith, secretsKnown } from "../review/plan/compare.ts";
import type { Review } from "../review/plan/render.ts";
import { reviewOf } from "../review/plan/review.ts";
import { confirm } from "../terminal/confirm.ts";
import { describeError, Failure, Unfinished } from "../terminal/failure.ts";
import { clearUp } from "./aftermath.ts";
import { apply } from "./apply.ts";
import { causesOf, isStale } from "./causes.ts";
import { makePlan, matchesHost, type Plan, planFile } from "./plan.ts";
import type { Session } from "./session.ts";
import { type StageOf, Stages } from "./stages.ts";

/** How one of the commands differs from the others. */
export interface Job {
  readonly question: string;
  readonly planFlags?: readonly string[];
  /** For the steps. */
  readonly env?: object;
  /** May refuse the plan. */
  summarize(review: Review): string[];
  stages(deployed?: Deployed): StageOf;
}

interface Planned {
  readonly plan: Plan;
  readonly deployed?: Deployed;
  readonly review: Review;
}

const MOST_PLANS = 3;
const ABORT_MS = 10_000;

export class Shipment {
  readonly #session: Session;
  readonly #stack: Required<Stack>;
  readonly #job: Job;
  readonly #token = randomUUID();
  readonly #planning = new AbortController();
  /** The engine alone: a move to a swarm is planned before the engine need be in one. */
  readonly host: Promise<Host>;
  #lock?: Promise<Lock | undefined>;
  #hasWaited = false;

  constructor(session: Session, stack: Required<Stack>, job: Job) {
    this.#session = session;
    this.#stack = stack;
    this.#job = job;
    this.host = connectHost({ ...stack.environment, swarm: undefined }, session.root);
    // Its failure is reported where it is awaited.
    this.host.catch(() => {});
  }

  /** Says whether there was anything to do. */
  async run(): Promise<boolean> {
    const { tell, interruption } = this.#session;
    let planned: Promise<Planned> | undefined;
    try {
      for (let plans = 0; plans < MOST_PLANS; plans++) {
        planned = this.#plan();
        const { plan, deployed, review } = await this.#session.planning(planned);
        if (!plan.hasWork) return false;
        await interruption.unless(this.#agree(review));
        if (await this.#apply(plan, deployed)) return true;
        tell({ event: "notice", text: "Another deploy has changed the state since, so that plan is void." });
      }
      throw new Failure(
        `Other deploys overtook ${MOST_PLANS} plans in a row. Run this again when they have ended.`,
      );
    } finally {
      this.#planning.abort();
      // A plan that was walked away from may yet write its file, or take the lock.
      await Promise.race([planned?.catch(() => {}), sleep(ABORT_MS, undefined, { ref: false })]);
      rmSync(planFile(this.#stack), { force: true });
      await this.#release();
    }
  }

  /** Trusts the state, and meanwhile looks whether it may. If not, it plans again with a refresh. */
  async #plan(): Promise<Planned> {
    const [stack, flags] = [this.#stack, this.#job.planFlags ?? []];
    const planWith = (...more: string[]) => makePlan(stack, [...flags, ...more], this.#planning.signal);
    const [hasty, looked] = await Promise.allSettled([planWith("-refresh=false"), this.#look()]);
    if (looked.status === "rejected") throw looked.reason;
    const { deployed, isCurrent } = looked.value;
    if (isCurrent && hasty.status === "rejected") throw hasty.reason;
    const plan = isCurrent && hasty.status === "fulfilled" ? hasty.value : await planWith();
    const comparison = await comparisonWith(stack, deployed, plan.resources, (await this.host).docker);
    return { plan, deployed, review: reviewOf(stack, comparison) };
  }

  /** Under the lock, as another deploy under way would make nonsense of both the state and the host. */
  async #look(): Promise<{ deployed?: Deployed; isCurrent: boolean }> {
    const read = async () => {
      const state = await pullState(this.#stack);
      const deployed = readDeployed(state);
      this.#session.hide(secretsKnown(this.#stack, deployed));
      const { docker } = await this.host;
      return { deployed, isNew: !state.resources?.length, docker };
    };
    const { deployed, isNew, docker } = await read();
    // Not even the lock's image is pulled to a new host before the answer.
    if (isNew) return { isCurrent: true };
    this.#hasWaited = false;
    const [isCurrent] = await Promise.all([deployed && matchesHost(docker, deployed), this.#hold()]);
    await refuseHalfRestored(docker, await this.host);
    if (this.#hasWaited) return { deployed: (await read()).deployed, isCurrent: false };
    return { deployed, isCurrent: isCurrent === true };
  }

  async #agree(review: Review): Promise<void> {
    const { tell, options } = this.#session;
    const summary = this.#job.summarize(review);
    if (options.verbose) {
      const { stdout } = await runTerraform(this.#stack, ["show", planFile(this.#stack)]);
      tell({ event: "terraform", text: stdout.trim() });
    }
    tell({ event: "plan", summary, ...review });
    if (options.yes) return;
    // A question left open must not hold up a backup.
    await this.#release();
    await this.#session.offTheClock(confirm(this.#job.question, options));
  }

  /** False if the plan was made for an earlier state, and so nothing was done. */
  async #apply(plan: Plan, deployed?: Deployed): Promise<boolean> {
    const { tell, interruption, options, root } = this.#session;
    await interruption.unless(this.#hold());
    const stages = new Stages(plan.resources, this.#job.stages(deployed), tell);
    const env = { ...this.#job.env, [TOKEN_VARIABLE]: this.#token };
    const { code, errors, wasStopped } = await apply(this.#stack, {
      stages,
      interruption,
      tell,
      env,
      ...options,
    });
    if (code === 0) return true;
    if (errors.some(isStale)) return false;

    const serving = await connectHost(this.#stack.environment, root)
      .then((host) => clearUp(host, stages.started, this.#stack.directory))
      .catch((error) => `What is serving is not known. ${describeError(error)}`);
    throw new Unfinished(
      wasStopped ? "The deploy was interrupted." : causesOf(errors, stages.failures),
      serving,
    );
  }

  #hold(): Promise<Lock | undefined> {
    this.#lock ??= this.#take();
    return this.#lock;
  }

  async #take(): Promise<Lock | undefined> {
    const host = await this.host;
    const { toolsImage, registries } = host.environment;
    // Only Terraform has the password to pull this with. The first step then takes the lock, with the same token.
    const isPrivate = !isKnownPublic(toolsImage) && registryFor(registries, toolsImage);
    if (isPrivate && !(await unlessMissing(host.docker.getImage(toolsImage).inspect()))) return undefined;
    const say = (text: string) => {
      this.#hasWaited = true;
      this.#session.tell({ event: "notice", text });
    };
    return takeLock(host.docker, host, {
      work: "deploy",
      token: this.#token,
      say,
      signal: this.#planning.signal,
    });
  }

  async #release(): Promise<void> {
    const taking = this.#lock;
    this.#lock = undefined;
    await (await taking?.catch(() => undefined))?.release();
  }
}
