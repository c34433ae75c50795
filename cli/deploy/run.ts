/**
 * One run of Terraform on an environment. It holds the connection to the engine, the lock and the state, and runs the
 * steps that Terraform's provisioners ask for. firsthop's commands have it in their own process, and cdktf has it in
 * the background.
 */

import { isDeepStrictEqual } from "node:util";
import type Docker from "dockerode";
import { masker } from "../../agent/mask.ts";
import { siteOf } from "../../stacks/components/site.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { secretNames } from "../../stacks/secrets/names.ts";
import { FORMER_VARIABLE, STEP_VARIABLE, type Steps } from "../../stacks/steps.ts";
import { announceOutcome } from "../alerts/announce.ts";
import { refuseHalfRestored } from "../backups/restore/records.ts";
import { abortable } from "../host/engine/abort.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { ensureImage } from "../host/engine/images.ts";
import { connectHost, type Host } from "../host/host.ts";
import { type Claim, currentWork, type Lock, lostLock, takeLock } from "../host/lock/lock.ts";
import { openRuntime } from "../host/runtimes/open.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import type { Stack } from "../project/project.ts";
import { readDeployed } from "../project/terraform/deployed.ts";
import { registryLogin, secretReader, type Variables } from "../secrets/read.ts";
import { readBackend } from "../state/backend.ts";
import { findState } from "../state/find.ts";
import { refuseUnfitState } from "../state/fit.ts";
import { readHostRecord } from "../state/host-record.ts";
import { StateStore } from "../state/store.ts";
import { describeError, Failure, Unfinished } from "../terminal/failure.ts";
import { type Logger, withLogger } from "../terminal/log.ts";
import { Deploy, type DeployOptions } from "./deploy.ts";
import type { StepRequest } from "./server.ts";
import { cleanUp, runStep } from "./steps.ts";

export interface DeployRunOptions extends DeployOptions {
  /** Whether a command has checked the plan, and so the steps need not. */
  readonly isReviewed?: boolean;
  /** One that the caller holds, and releases. */
  readonly lock?: Lock;
  /** What the lock is taken for, if that is more than a deploy. */
  readonly work?: Claim["work"];
}

/** Where a step's lines go, and why it failed. */
export interface StepOutput {
  readonly log: Logger;
  fail(error: string, servingStatus?: string): void;
}

/** As part of Terraform's own output. */
export function printedOutput({ print }: StepRequest): StepOutput {
  return {
    log: (level, text) => level === "stage" || print(text),
    fail: (error, servingStatus) => print([error, servingStatus].filter(Boolean).join("\n")),
  };
}

/** The plan was made for a state that another deploy has replaced since. */
export class StateChanged extends Failure {}

export class DeployRun {
  readonly stack: Required<Stack>;
  /** The engine alone: a move to a swarm is planned before the engine need be in one. */
  readonly host: Promise<Host>;
  /** Under cdktf, these become Terraform's own at the first step. */
  variables: Variables = process.env;
  readonly #options: DeployRunOptions;
  readonly #ended = new AbortController();
  #store: Promise<StateStore> | undefined;
  #lock: Promise<Lock> | undefined;
  #isLockLost = false;
  /** What the first step that failed said. */
  #failure: string | undefined;
  /** Whether the state was read while the present lock was held. */
  #isStoreCurrent = false;
  #deploy: Promise<Deploy> | undefined;
  /** Until the lock is taken anew. */
  #checked: Promise<void> | undefined;
  #finished: Promise<void> | undefined;

  constructor(stack: Required<Stack>, options: DeployRunOptions = {}) {
    this.stack = stack;
    this.#options = options;
    this.host = connectHost({ ...stack.environment, swarm: undefined }, stack.root);
    // Its failure is reported where it is awaited.
    this.host.catch(() => {});
  }

  /** Reads the state once, with no lock. */
  store(): Promise<StateStore> {
    this.#store ??= this.#read();
    return this.#store;
  }

  /** The runtime that the state's containers or services are in, which may not be the described one. */
  async deployedRuntime(): Promise<Runtime> {
    const [host, { found }] = await Promise.all([this.host, this.store()]);
    const { swarm } = this.stack.environment;
    const wasSwarm = readDeployed(found.state)?.environment.swarm ?? (await isInSwarm(host.docker, swarm));
    return openRuntime({ ...host, swarm: wasSwarm && swarm ? swarm : undefined }, host.docker);
  }

  /** Waits for the lock. Says whether the state has changed since it was read; `store` then has the new one. */
  async lock(claim: Omit<Claim, "work"> = {}): Promise<boolean> {
    this.#lock ??= this.#takeLock(claim);
    await this.#lock;
    if (this.#isStoreCurrent) return false;
    const earlier = await this.#store;
    // Terraform locks a backend's state itself, and refuses a plan that is for an earlier one. So only the record is read.
    const host = await this.host;
    const isSame =
      earlier && isDeepStrictEqual(earlier.found.record, await readHostRecord(host.docker, host));
    if (!isSame) this.#store = this.#read();
    this.#checked = undefined;
    this.#isStoreCurrent = true;
    return earlier !== undefined && !isSame;
  }

  /** Only after `lock`. */
  get heldLock(): Promise<Lock> {
    return this.#lock as Promise<Lock>;
  }

  /** While a question waits for its answer. */
  async unlock(): Promise<void> {
    const taking = this.#lock;
    this.#lock = undefined;
    this.#isStoreCurrent = false;
    if (!this.#options.lock) await (await taking?.catch(() => undefined))?.release();
  }

  /** Refuses a host that is half restored, and a state that does not describe it. */
  check(): Promise<void> {
    this.#checked ??= this.#check();
    return this.#checked;
  }

  async #check(): Promise<void> {
    const [host, { found }, runtime] = await Promise.all([this.host, this.store(), this.deployedRuntime()]);
    await Promise.all([refuseHalfRestored(host.docker, host), refuseUnfitState(this.stack, runtime, found)]);
  }

  /** Before the first change. */
  begin(): Promise<Deploy> {
    this.#deploy ??= this.#begin();
    return this.#deploy;
  }

  get hasBegun(): boolean {
    return this.#deploy !== undefined;
  }

  /** Says whether it succeeded. A step ends when its provisioner does, and when the lock is lost. */
  async runStep({ name, variables, signal }: StepRequest, output: StepOutput): Promise<boolean> {
    const input = JSON.parse(variables[STEP_VARIABLE] ?? "{}");
    const former = JSON.parse(variables[FORMER_VARIABLE] ?? "null") ?? {};
    if (!this.#deploy) this.variables = variables;
    const mask = masker([...this.#givenSecrets(), ...secretsOfStep(input)]);
    const done = new AbortController();
    const stopped = AbortSignal.any([signal, done.signal, this.#ended.signal]);
    const logger: Logger = (level, text) => stopped.aborted || output.log(level, mask(text));
    try {
      const deploy = await withLogger(logger, () => this.begin());
      const step = () =>
        runStep(deploy, name as keyof Steps, { ...input, former }, this.#options.isReviewed ?? false);
      await withLogger(logger, () => abortable(stopped, step));
      return true;
    } catch (error) {
      if (signal.aborted) {
        this.#failure ??= "It was interrupted.";
        return false;
      }
      this.#failure ??= mask(describeError(error));
      const cause = (await this.#hasLostLock()) ? lostLock(await this.host, "deploy") : error;
      output.fail(mask(describeError(cause)), cause instanceof Unfinished ? cause.servingStatus : undefined);
      return false;
    } finally {
      done.abort();
    }
  }

  /** For a state that lives on the host. */
  async saveState(text: string): Promise<void> {
    const { store, phase } = await this.begin();
    if (!(await this.#mayStillWrite())) throw lostLock(await this.host, "deploy");
    // Terraform removes the resources of some steps before the first one runs, and a refusal must not cost those.
    if (phase === "checking" && this.#failure !== undefined && (await store.hasSameResources(text))) return;
    await store.save(text, phase === "finished");
  }

  /** Once Terraform has ended: undoes what a failed deploy left half done, and gives up the lock. */
  finish(): Promise<void> {
    this.#finished ??= this.#finish();
    return this.#finished;
  }

  async #finish(): Promise<void> {
    this.#ended.abort(new Failure("The deploy has ended."));
    try {
      const deploy = await this.#deploy?.catch(() => undefined);
      if (!deploy || !(await this.#mayStillWrite())) return;
      try {
        await cleanUp(deploy);
        if (this.stack.environment.backend)
          await deploy.store.save(await readBackend(this.stack), deploy.phase === "finished");
      } finally {
        await announceOutcome(deploy, this.#failure);
      }
    } finally {
      await this.unlock();
    }
  }

  async #read(): Promise<StateStore> {
    const host = await this.host;
    return new StateStore(this.stack, host, await findState(this.stack, host));
  }

  async #takeLock(claim: Omit<Claim, "work">): Promise<Lock> {
    if (this.#options.lock) return this.#options.lock;
    const host = await this.host;
    const { root, environment } = this.stack;
    const login = registryLogin(
      environment,
      host.toolsImage,
      secretReader(root, environment, this.variables),
    );
    if (login) await ensureImage(host.docker, host.toolsImage, login);
    const signal = AbortSignal.any([this.#ended.signal, ...(claim.signal ? [claim.signal] : [])]);
    return takeLock(host.docker, host, { ...claim, signal, work: this.#options.work ?? "deploy" });
  }

  async #begin(): Promise<Deploy> {
    const { stack } = this;
    if (await this.lock())
      throw new StateChanged(
        `Another deploy has changed ${stack.id} since this plan was made, so nothing was changed. Deploy again.`,
      );
    const [lock, engine, store] = await Promise.all([this.heldLock, this.host, this.store(), this.check()]);
    lock.lost.then(() => {
      this.#isLockLost = true;
      this.#ended.abort(lostLock(engine, "deploy"));
    });
    if (store.source && stack.environment.backend) {
      throw new Failure(
        `The state of ${stack.id} is ${store.source.where}, and its backend has changed. Run "firsthop deploy ${stack.id}", which moves it. Nothing was changed.`,
      );
    }
    const context = {
      ...engine,
      environment: stack.environment,
      owner: stack.environment,
      swarm: stack.environment.swarm,
      site: siteOf(stack.environment),
    };
    const runtime = await openRuntime(context, engine.docker);
    const host = { ...context, runtime };
    return new Deploy({
      ...this.#options,
      stack,
      host,
      store,
      lockId: lock.id,
      variables: this.variables,
      unitsBefore: await runtime.units(),
    });
  }

  /** A step may fail with its task, a moment before the lock's own end is reported. */
  async #hasLostLock(): Promise<boolean> {
    const deploy = await this.#deploy?.catch(() => undefined);
    if (!deploy || this.#isLockLost) return this.#isLockLost;
    const lock = await unlessMissing(deploy.docker.getContainer(deploy.lockId).inspect()).catch(() => null);
    return lock !== null && !lock?.State.Running;
  }

  /** After an engine's restart the lock is gone, and what was done is still worth saving unless another has taken over. */
  async #mayStillWrite(): Promise<boolean> {
    if (!this.#isLockLost) return true;
    const [host, store] = await Promise.all([this.host, this.store()]);
    const [work, record] = await Promise.all([
      currentWork(host.docker, host),
      readHostRecord(host.docker, host),
    ]);
    return (
      work === undefined &&
      isDeepStrictEqual(record?.units ?? store.record.units, store.record.units) &&
      record?.state === store.record.state
    );
  }

  #givenSecrets(): string[] {
    const { root, environment } = this.stack;
    return secretNames(environment).map(secretReader(root, environment, this.variables));
  }
}

/** The generated ones are known only to Terraform. */
function secretsOfStep({
  secrets = [],
  passwords = {},
  release,
}: Partial<Steps["services"] & Steps["switch"]>): string[] {
  return [...secrets, ...Object.values(passwords), ...(release?.secrets ?? [])];
}

/** With no state to go by: whether the engine is the manager that the description takes it for. */
async function isInSwarm(docker: Docker, swarm: Environment["swarm"]): Promise<boolean> {
  return swarm !== undefined && (await docker.info()).Swarm?.ControlAvailable === true;
}
