/**
 * The background process's deploys, one for each stack at most. With the state on the host, one lasts from Terraform's
 * LOCK to its UNLOCK. With a backend, it lasts from the first step until Terraform exits.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { isRunning } from "../../stacks/checkout/processes.ts";
import { disconnect } from "../host/engine/connect.ts";
import { currentWork } from "../host/lock/lock.ts";
import { lastSynthesized, type Stack, stackOf } from "../project/project.ts";
import { encodeState } from "../state/encoding.ts";
import { stepsToRepeat, withTainted } from "../state/repeat.ts";
import { Failure } from "../terminal/failure.ts";
import { DeployRun, printedOutput } from "./run.ts";
import type { Handlers, LockInfo, StepRequest } from "./server.ts";

/** A question that is left open must not hold up a teammate or a backup. The first step takes the lock again. */
const QUESTION_MS = 20_000;
/** A Terraform that is killed, or that has a backend, says nothing as it ends. */
const EXIT_CHECK_MS = 50;

class Session {
  readonly run: DeployRun;
  /** Of Terraform's own lock. */
  readonly lockId: string | undefined;
  readonly ended: Promise<void>;
  readonly end: () => Promise<void>;
  terraform: number | undefined;
  /** It has changed nothing, and has given up the host's lock. */
  isWaiting = false;

  constructor(stack: Required<Stack>, lockId?: string) {
    this.run = new DeployRun(stack);
    this.lockId = lockId;
    const { promise, resolve } = Promise.withResolvers<void>();
    this.ended = promise
      .then(() => this.run.finish())
      .catch(() => {})
      .then(() => close(this.run));
    this.end = () => {
      resolve();
      return this.ended;
    };
  }

  endWith(terraform: number): void {
    this.terraform = terraform;
    const timer = setInterval(() => isRunning(terraform) || this.end(), EXIT_CHECK_MS);
    this.ended.then(() => clearInterval(timer));
  }
}

export class Sessions implements Handlers {
  readonly #root: string;
  readonly #announce: (isDeploying: boolean) => void;
  readonly #open = new Map<string, Session>();

  constructor(root: string, announce: (isDeploying: boolean) => void) {
    this.#root = root;
    this.#announce = announce;
  }

  async readState(id: string): Promise<string> {
    const session = this.#open.get(id);
    const run = session && !session.isWaiting ? session.run : new DeployRun(this.#stack(id));
    try {
      const store = await run.store();
      if (run.hasBegun) return await store.text();
      const { steps } = await stepsToRepeat(await run.deployedRuntime(), run.stack.environment, store.found);
      return await (steps.length > 0 ? encodeState(withTainted(store.found.state, steps)) : store.text());
    } finally {
      if (run !== session?.run) await close(run);
    }
  }

  /** A plan takes no lock on the host, as `firsthop plan` takes none. */
  async lock(id: string, { ID, Operation }: LockInfo, signal: AbortSignal): Promise<void> {
    if (Operation === "OperationTypePlan") return;
    for (let other = this.#open.get(id); other; other = this.#open.get(id)) {
      if (other.isWaiting && !other.run.hasBegun) await other.end();
      else await sleep(100, undefined, { signal });
    }
    const session = this.#start(id, ID);
    const { run } = session;
    try {
      // Only a deploy changes the state. The first step waits for any other holder, and can say who that is.
      const host = await run.host;
      if (["deploy", "repair", undefined].includes(await currentWork(host.docker, host)))
        await run.lock({ signal });
      await run.check();
    } catch (error) {
      await session.end();
      throw error;
    }
    const wait = () => {
      session.isWaiting = !run.hasBegun;
      if (session.isWaiting) run.unlock();
    };
    const timer = setTimeout(wait, QUESTION_MS);
    session.ended.then(() => clearTimeout(timer));
  }

  async unlock(id: string, { ID }: LockInfo): Promise<void> {
    const session = this.#open.get(id);
    if (session?.lockId === ID) await session.end();
  }

  async saveState(id: string, state: string, lockId: string | null): Promise<void> {
    const session = this.#open.get(id);
    if (!session || session.lockId !== lockId) throw overtaken(id);
    await session.run.saveState(state);
  }

  async runStep(id: string, step: StepRequest): Promise<boolean> {
    const isAnothers = (session?: Session) =>
      session?.terraform !== undefined && session.terraform !== step.terraform;
    const { backend } = (this.#open.get(id)?.run.stack ?? this.#stack(id)).environment;
    // The last Terraform has exited and given up the backend's lock, and its deploy is still cleaning up.
    while (backend && isAnothers(this.#open.get(id))) await this.#open.get(id)?.ended;
    const session = this.#open.get(id) ?? (backend && this.#start(id));
    if (!session || isAnothers(session)) throw overtaken(id);
    if (session.terraform === undefined) session.endWith(step.terraform);
    return session.run.runStep(step, printedOutput(step));
  }

  #start(id: string, lockId?: string): Session {
    const session = new Session(this.#stack(id), lockId);
    this.#open.set(id, session);
    this.#announceAll();
    session.ended.then(() => {
      this.#open.delete(id);
      this.#announceAll();
    });
    return session;
  }

  #announceAll(): void {
    this.#announce(this.#open.size > 0);
  }

  #stack(id: string): Required<Stack> {
    return stackOf(lastSynthesized(this.#root, process.env.CDKTF_OUTDIR), id);
  }
}

function overtaken(id: string): Failure {
  return new Failure(
    `This Terraform does not hold the lock of ${id}: another has taken it since, or it runs with -lock=false. Deploy again.`,
  );
}

function close(run: DeployRun): Promise<void> {
  return run.host.then(
    ({ docker }) => disconnect(docker),
    () => {},
  );
}
