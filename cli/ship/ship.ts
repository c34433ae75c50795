/** Plans, asks and applies: what `deploy`, `rollback` and `destroy` share. */

import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Deploy } from "../deploy/deploy.ts";
import { withTerraform } from "../deploy/foreground.ts";
import { DeployRun, StateChanged } from "../deploy/run.ts";
import type { Host } from "../host/host.ts";
import type { Claim, Lock } from "../host/lock/lock.ts";
import type { Stack } from "../project/project.ts";
import { type Deployed, readDeployed } from "../project/terraform/deployed.ts";
import { type Place, runTerraform } from "../project/terraform/run.ts";
import { comparisonWith, secretsKnown } from "../review/plan/host.ts";
import type { Review } from "../review/plan/render.ts";
import { reviewOf } from "../review/plan/review.ts";
import { loadSecrets } from "../secrets/read.ts";
import { whereIs } from "../state/find.ts";
import { type Repeat, replaceFlags, stepsToRepeat } from "../state/repeat.ts";
import { confirm } from "../terminal/confirm.ts";
import { describeError, Failure, reasonOf, Unfinished } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import { apply } from "./apply.ts";
import { causesOf, isStale } from "./causes.ts";
import { makePlan, matchesHost, type Plan, planFile } from "./plan.ts";
import { servingStatus } from "./serving.ts";
import type { Session } from "./session.ts";
import { type StageOf, Stages } from "./stages.ts";

/** How one of the commands differs from the others. */
export interface Job {
  readonly question: string;
  readonly isDestroy?: boolean;
  readonly isRollback?: boolean;
  readonly work?: Claim["work"];
  /** May refuse the plan. */
  summarize(review: Review, deployed?: Deployed): string[];
  stages(deployed?: Deployed): StageOf;
  /** For a job with work of its own before and after Terraform's. It runs even if the plan is empty. */
  around?(apply: () => Promise<void>, deploy: Deploy, lock: Lock): Promise<void>;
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
  #run: DeployRun;

  constructor(session: Session, stack: Required<Stack>, job: Job) {
    this.#session = session;
    this.#stack = stack;
    this.#job = job;
    loadSecrets(stack.root, stack.environment);
    this.#run = this.#newRun();
  }

  get host(): Promise<Host> {
    return this.#run.host;
  }

  /** Says whether there was anything to do. */
  async run(): Promise<boolean> {
    for (let plans = 0; plans < MOST_PLANS; plans++) {
      try {
        return await this.#planAndApply();
      } catch (error) {
        if (!(error instanceof StateChanged)) throw error;
        this.#session.tell({
          event: "notice",
          text: "Another deploy has changed the state since, so that plan is void.",
        });
        this.#run = this.#newRun();
      }
    }
    throw new Failure(
      `Other deploys overtook ${MOST_PLANS} plans in a row. Run this again when they have ended.`,
    );
  }

  #newRun(): DeployRun {
    const { isRollback, work } = this.#job;
    return new DeployRun(this.#stack, { isRollback, work, isReviewed: true });
  }

  async #planAndApply(): Promise<boolean> {
    const { interruption } = this.#session;
    const planning = new AbortController();
    let planned: Promise<Planned> | undefined;
    try {
      await interruption.unless(this.#moveToBackend());
      planned = withTerraform(this.#run, (place) => this.#plan(place, planning.signal));
      const { plan, deployed, review } = await this.#session.planning(planned);
      if (!plan.hasWork && !this.#job.around) {
        // A state that has only to move is work too.
        if ((await this.#run.store()).source) await (await this.#run.begin()).store.move();
        return false;
      }
      await interruption.unless(this.#agree(review, deployed));
      await this.#apply(plan, deployed);
      return true;
    } finally {
      planning.abort();
      // A plan that was walked away from may yet write its file, or take the lock.
      await Promise.race([planned?.catch(() => {}), sleep(ABORT_MS, undefined, { ref: false })]);
      rmSync(planFile(this.#stack), { force: true });
      await this.#run.finish().catch((error) => log(`Warning: ${reasonOf(error)}`));
    }
  }

  /** Terraform reads a backend by itself, so the state must be there before the plan. One for the host moves with the deploy. */
  async #moveToBackend(): Promise<void> {
    const stack = this.#stack;
    const source = stack.environment.backend && (await this.#run.store()).source;
    if (!source) return;
    await this.#run.check();
    await confirm(
      `The state of ${stack.id} is ${source.where}. Move it, to be ${whereIs(stack)}?`,
      this.#session.options,
    );
    if (await this.#lock()) throw new StateChanged();
    await (await this.#run.store()).move();
    await this.#run.finish();
    this.#run = this.#newRun();
  }

  /** Trusts the state, and meanwhile looks whether it may. If not, it plans again with a refresh. */
  async #plan(place: Place, signal: AbortSignal): Promise<Planned> {
    const stack = this.#stack;
    const { isDestroy } = this.#job;
    const planWith = (flags: readonly string[]) =>
      makePlan(stack, place, isDestroy ? ["-destroy", ...flags] : flags, signal);
    const [hasty, looked] = await Promise.allSettled([planWith(["-refresh=false"]), this.#look(signal)]);
    if (looked.status === "rejected") throw looked.reason;
    const { deployed, repeat } = looked.value;
    const flags = repeat ? replaceFlags(repeat) : [];
    const isCurrent = looked.value.isCurrent && flags.length === 0;
    if (isCurrent && hasty.status === "rejected") throw hasty.reason;
    const plan = isCurrent && hasty.status === "fulfilled" ? hasty.value : await planWith(flags);
    return {
      plan,
      deployed,
      review: reviewOf(stack, await comparisonWith(this.#run, plan.resources, repeat)),
    };
  }

  /** Under the lock, as another deploy under way would make nonsense of both the state and the host. */
  async #look(signal: AbortSignal): Promise<{ deployed?: Deployed; isCurrent: boolean; repeat?: Repeat }> {
    const run = this.#run;
    const { found: first } = await run.store();
    // Not even the lock's image is pulled to a new host before the answer.
    const isNew = !first.record && !first.state.resources?.length;
    const hasChanged = !isNew && (await this.#lock(signal));
    const [{ docker }, { found }, runtime] = await Promise.all([
      run.host,
      run.store(),
      run.deployedRuntime(),
    ]);
    const deployed = readDeployed(found.state);
    this.#session.hide(secretsKnown(this.#stack, deployed));
    const [matches, repeat] = await Promise.all([
      deployed && matchesHost(docker, deployed),
      this.#job.isDestroy ? undefined : stepsToRepeat(runtime, this.#stack.environment, found),
      run.check(),
    ]);
    return { deployed, repeat, isCurrent: isNew || (matches === true && !hasChanged) };
  }

  #lock(signal?: AbortSignal): Promise<boolean> {
    return this.#run.lock({ signal, onWait: (text) => this.#session.tell({ event: "notice", text }) });
  }

  async #agree(review: Review, deployed?: Deployed): Promise<void> {
    const { tell, options } = this.#session;
    const summary = this.#job.summarize(review, deployed);
    if (options.verbose) {
      const { stdout } = await withTerraform(this.#run, (place) =>
        runTerraform(place, ["show", planFile(place)]),
      );
      tell({ event: "terraform", text: stdout.trim() });
    }
    tell({ event: "plan", summary, ...review });
    if (options.yes) return this.#job.isDestroy ? undefined : refuseUnallowed(review);
    // A question left open must not hold up a backup.
    await this.#run.unlock();
    await this.#session.offTheClock(confirm(this.#job.question, options));
  }

  async #apply(plan: Plan, deployed?: Deployed): Promise<void> {
    const run = this.#run;
    if (await this.#session.interruption.unless(this.#lock())) throw new StateChanged();
    const deploy = await run.begin();
    const applyPlan = () => this.#applyPlan(plan, deployed);
    try {
      await (this.#job.around?.(applyPlan, deploy, await run.heldLock) ?? applyPlan());
    } catch (error) {
      if (error instanceof StateChanged || !(error instanceof Failure)) throw error;
      const serving = await run
        .finish()
        .then(() => servingStatus(deploy.host, deploy.hasSwitched))
        .catch((second) => `What is serving is not known. ${describeError(second)}`);
      throw new Unfinished(error.message, serving);
    }
  }

  async #applyPlan(plan: Plan, deployed?: Deployed): Promise<void> {
    const { tell, interruption, options } = this.#session;
    const stages = new Stages(plan.resources, this.#job.stages(deployed), tell);
    const { code, errors, wasStopped } = await withTerraform(
      this.#run,
      (place) => apply(place, { stages, interruption, tell, ...options }),
      ({ name }) => stages.outputOf(name),
    );
    if (code === 0) return;
    if (errors.some(isStale)) throw new StateChanged();
    throw new Failure(wasStopped ? "The deploy was interrupted." : causesOf(errors, stages.failures));
  }
}

function refuseUnallowed({ environment, unallowed }: Review): void {
  if (unallowed.length === 0) return;
  throw new Failure(
    `--yes stops where data is at risk, so nothing was changed. If you mean it, answer the question yourself, or set allowDataLoss: ${JSON.stringify(unallowed).replaceAll(",", ", ")} in ${environment} for one deploy.`,
  );
}
