/** Sorts Terraform's many operations into the few stages that a user follows. */

import { componentsOf } from "../../stacks/components/index.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { addressOf } from "../../stacks/terraform/templates.ts";
import type { StepOutput } from "../deploy/run.ts";
import { SWITCH_STAGE } from "../deploy/switch.ts";
import type { TerraformEvent } from "../project/terraform/events.ts";
import type { ResourceChange } from "../review/plan/resources.ts";
import type { LogLevel } from "../terminal/log.ts";
import { startStage, type Tell } from "./progress.ts";

const SERVERS = "Start the servers";
const START = "Start the release";

/** The stage that an operation is part of. Undefined for bookkeeping. */
export type StageOf = (address: string, action: string) => string | undefined;

export function deployStages(after: Environment, before = after): StageOf {
  const components = [after, before].flatMap(componentsOf);
  const steps: Record<string, string> = {
    build: "Build the image",
    send: "Send the image",
    assets: "Keep the assets",
    prepare: SERVERS,
    services: SERVERS,
    rejoin: SERVERS,
    release: after.app?.migrate ? "Migrate" : "Prepare the release",
    switch: after.app ? START : "Write the routes",
  };
  return (address, action) => {
    const [type = "", name = ""] = addressOf(address).split(".");
    const isRemoval = action === "delete";
    if (type === "terraform_data") {
      if (!isRemoval) return steps[name];
      return name.endsWith("_preflight") ? "Check the new servers" : undefined;
    }
    if (type === "docker_image") return isRemoval || name === "app_build" ? undefined : "Get the images";
    if (!type.startsWith("docker_")) return "Your own resources";
    if (!isUnit(address)) return undefined;
    const lifecycle = components.find(({ id }) => id === name)?.kind.lifecycle;
    if (lifecycle === "release") return isRemoval ? "Remove the old release" : START;
    return lifecycle ? SERVERS : "Your own resources";
  };
}

const isUnit = (address: string) => /^docker_(container|service)\./.test(address);

interface Stage {
  title: string;
  /** The operations that have yet to complete. */
  readonly waiting: Set<string>;
  end?: (ok: boolean) => void;
}

export class Stages {
  /** What each step that failed gave as the cause. */
  readonly failures: string[] = [];
  readonly #stages = new Map<string, Stage>();
  /** The stage of each resource's latest operation. */
  readonly #latest = new Map<string, Stage | undefined>();
  readonly #stageOf: StageOf;
  readonly #tell: Tell;
  #hasStoppedServer = false;
  #hasSwitched = false;

  constructor(changes: readonly ResourceChange[], stageOf: StageOf, tell: Tell) {
    this.#stageOf = stageOf;
    this.#tell = tell;
    for (const { address, action } of changes) {
      for (const each of action === "replace" ? ["delete", "create"] : [action]) {
        const title = stageOf(address, each);
        if (!title) continue;
        const stage = this.#stages.get(title) ?? { title, waiting: new Set() };
        stage.waiting.add(`${each} ${address}`);
        this.#stages.set(title, stage);
      }
    }
  }

  /** Why an interruption just now would do harm, if it would. */
  get mustGoOn(): string | undefined {
    if (this.#hasSwitched) return "The new release is taking the traffic, so the deploy will finish.";
    if (!this.#hasStoppedServer || !this.#stages.get(SERVERS)?.end) return undefined;
    return "A server is being replaced, so the deploy stops once that is running.";
  }

  onEvent({ type, hook }: TerraformEvent): void {
    if (!hook) return;
    const { resource, action = "", output = "" } = hook;
    const address = resource.addr;
    if (type === "apply_start") this.#begin(address, action);
    const stage = this.#latest.get(address);
    if (type === "provision_progress")
      this.#log(stage, output.startsWith("Executing: [") ? "detail" : "info", output);
    if (type === "apply_errored" && stage) this.#end(stage, false);
    if (type !== "apply_complete") return;
    const own = this.#stages.get(this.#stageOf(address, action) ?? "");
    if (own?.waiting.delete(`${action} ${address}`) && own.waiting.size === 0) this.#end(own, true);
  }

  /** Where a step's lines go. Its resource is named after it, as `edge_preflight` is after `preflight`. */
  outputOf(step: string): StepOutput {
    const isOfStep = (address: string) =>
      address.startsWith("terraform_data.") && addressOf(address).endsWith(step);
    const stage = () => [...this.#latest].findLast(([address]) => isOfStep(address))?.[1];
    return {
      log: (level, text) => this.#log(stage(), level, text),
      fail: (error) => this.failures.push(error),
    };
  }

  /** Terraform has exited. */
  close(ok: boolean): void {
    for (const stage of this.#stages.values()) this.#end(stage, ok);
  }

  #begin(address: string, action: string): void {
    const stage = this.#stages.get(this.#stageOf(address, action) ?? "");
    this.#latest.set(address, stage);
    if (!stage?.waiting.has(`${action} ${address}`)) return;
    stage.end ??= startStage(this.#tell, stage.title);
    if (stage.title === SERVERS && isUnit(address) && action !== "create") this.#hasStoppedServer = true;
  }

  #log(stage: Stage | undefined, level: LogLevel, text: string): void {
    if (level !== "stage")
      this.#tell({ event: "output", stage: stage?.title, text, isRoutine: level === "detail" });
    else if (stage) {
      this.#end(stage, true);
      stage.title = text;
      stage.end = startStage(this.#tell, text);
      this.#hasSwitched ||= text === SWITCH_STAGE;
    }
  }

  #end(stage: Stage, ok: boolean): void {
    stage.end?.(ok);
    stage.end = undefined;
  }
}
