/** What the steps of one deploy share. It exists from when the lock is held and the state has been accepted. */

import { resolve } from "node:path";
import type Docker from "dockerode";
import type { Environment } from "../../stacks/description/environment.ts";
import { currentSignal } from "../host/engine/abort.ts";
import { ensureImage } from "../host/engine/images.ts";
import type { Host } from "../host/host.ts";
import type { Runtime, Unit } from "../host/runtimes/runtime.ts";
import type { Stack } from "../project/project.ts";
import { type Deployed, readDeployed } from "../project/terraform/deployed.ts";
import { knownIds, type State } from "../project/terraform/state.ts";
import { registryLogin, type SecretReader, secretReader, type Variables } from "../secrets/read.ts";
import type { StateStore } from "../state/store.ts";
import { reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

export interface DeployOptions {
  readonly isRollback?: boolean;
  readonly isRepair?: boolean;
}

export interface DeploySettings extends DeployOptions {
  readonly stack: Required<Stack>;
  readonly host: Host;
  readonly store: StateStore;
  readonly lockId: string;
  /** The environment variables that Terraform has. */
  readonly variables: Variables;
  /** The containers or services that were there. */
  readonly unitsBefore: readonly Unit[];
}

export class Deploy {
  readonly stack: Required<Stack>;
  readonly environment: Environment;
  readonly host: Host;
  readonly runtime: Runtime;
  readonly docker: Docker;
  readonly store: StateStore;
  readonly lockId: string;
  readonly variables: Variables;
  readonly secret: SecretReader;
  readonly isRollback: boolean;
  readonly isRepair: boolean;
  readonly unitsBefore: readonly Unit[];
  /** The state before this deploy, and what it says was deployed. */
  readonly state: State;
  readonly before: Deployed | undefined;

  /** By name, how to bring back each server that was running, until its successor is healthy. */
  readonly fallbacks = new Map<string, () => Promise<unknown>>();
  /** Called once the stores are healthy, and before a stopped accessory or release starts. */
  onStoresReady: (() => Promise<unknown>) | undefined;
  isDestroy = false;
  hasPrepared = false;
  /** Whether Terraform has said that it means to replace or destroy a network. */
  expectsNewNetwork = false;
  /** It is "checking" until a step gets past the refusals that all of them share. */
  phase: "checking" | "preparing" | "switched" | "finished" = "checking";

  readonly #shared = new Map<unknown, Promise<unknown>>();
  readonly #undos: (() => Promise<unknown>)[] = [];

  constructor(settings: DeploySettings) {
    const { stack, host, store, variables } = settings;
    this.stack = stack;
    this.environment = stack.environment;
    this.host = host;
    this.runtime = host.runtime;
    this.docker = host.runtime.docker;
    this.store = store;
    this.lockId = settings.lockId;
    this.variables = variables;
    this.secret = secretReader(stack.root, stack.environment, variables);
    this.isRollback = settings.isRollback ?? false;
    this.isRepair = settings.isRepair ?? false;
    this.unitsBefore = settings.unitsBefore;
    this.state = store.found.state;
    this.before = readDeployed(this.state);
  }

  /** Terraform runs steps side by side. The first to ask does the work, and all get its outcome. */
  once<Args extends unknown[], T>(
    work: (deploy: Deploy, ...args: Args) => Promise<T>,
    ...args: Args
  ): Promise<T> {
    if (!this.#shared.has(work)) this.#shared.set(work, work(this, ...args));
    return this.#shared.get(work) as Promise<T>;
  }

  /** `undo` runs if the deploy ends before its routes are in force. */
  onFailure(undo: () => Promise<unknown>): void {
    this.#undos.push(undo);
  }

  get hasSwitched(): boolean {
    return this.phase === "switched" || this.phase === "finished";
  }

  /** The new routes are in force, so nothing is undone any more. */
  commit(): void {
    this.phase = "switched";
    this.#undos.length = 0;
  }

  /** The latest first. One that fails does not keep the others from running. */
  async undo(): Promise<void> {
    for (const undo of this.#undos.toReversed()) {
      await undo().catch((error) => {
        // A step that was interrupted cannot reach the engine, so it leaves the rest to `cleanUp`.
        currentSignal()?.throwIfAborted();
        log(`Warning: ${reasonOf(error)}`);
      });
      this.#undos.pop();
    }
  }

  /** Before anything is made that a killed Terraform would not have saved. */
  markUnfinished(): Promise<void> {
    return this.once(markUnfinished);
  }

  /** Unless the engine has it. */
  pull(image: string): Promise<void> {
    return ensureImage(this.docker, image, registryLogin(this.environment, image, this.secret));
  }

  /** Those of the containers, services or networks that the state did not know: what a killed deploy leaves behind. */
  orphansAmong<T extends { readonly Id: string }>(candidates: readonly T[]): T[] {
    const known = knownIds(this.state);
    return candidates.filter(({ Id }) => !known.includes(Id));
  }

  /** Of a file or folder that is named relative to where Terraform runs. */
  path(relativePath: string): string {
    return resolve(this.stack.directory, relativePath);
  }
}

async function markUnfinished({ store }: Deploy): Promise<void> {
  if (!store.record.isUnfinished) await store.update({ isUnfinished: true });
}
