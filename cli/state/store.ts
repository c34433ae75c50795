/** An environment's state and its record on the host, for one deploy. Only the holder of the lock may write. */

import { isDeepStrictEqual } from "node:util";
import type { Host } from "../host/host.ts";
import type { Stack } from "../project/project.ts";
import { readDeployed, type UnitState } from "../project/terraform/deployed.ts";
import { instancesOf, type State } from "../project/terraform/state.ts";
import { withRetired } from "../secrets/changes.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import { readBackend, writeBackend } from "./backend.ts";
import { decodeState, encodeState } from "./encoding.ts";
import { type FoundState, type Source, whereIs } from "./find.ts";
import { type HostRecord, readHostRecord, removeHostRecord, writeHostRecord } from "./host-record.ts";
import { forgetDeploy, rememberDeploy } from "./last-deploy.ts";

export class StateStore {
  /** As it was when the deploy began. */
  readonly found: FoundState;
  readonly #stack: Required<Stack>;
  readonly #host: Host;
  #state: State;
  #record: HostRecord;
  #source: Source | undefined;
  #text: Promise<string> | undefined;
  #writing: Promise<unknown> = Promise.resolve();

  constructor(stack: Required<Stack>, host: Host, found: FoundState) {
    this.found = found;
    this.#stack = stack;
    this.#host = host;
    this.#state = found.state;
    this.#source = found.source;
    const { backend } = stack.environment;
    const state = backend ? undefined : found.record?.state;
    this.#record = { ...found.record, environment: stack.id, backend, state, units: unitIds(found.state) };
  }

  get record(): HostRecord {
    return this.#record;
  }

  /** Where the state still is, if not where the description says. */
  get source(): Source | undefined {
    return this.#source;
  }

  /** Whether Terraform got to the end of what the stack describes. One that fails outside a step tells nobody else. */
  get isApplied(): boolean {
    const deployed = readDeployed(this.#state);
    return (
      deployed?.unsettled.length === 0 && isDeepStrictEqual(deployed.environment, this.#stack.environment)
    );
  }

  /** For Terraform. Empty where nothing was deployed. */
  async text(): Promise<string> {
    if (this.#source) this.#text ??= encodeState(this.#state);
    return this.#text ?? this.#record.state ?? "";
  }

  /** Copies the state to where the description says, and leaves the old place only once the copy has been read back. */
  async move(): Promise<void> {
    const source = this.#source;
    if (!source) return;
    const stack = this.#stack;
    const where = whereIs(stack);
    if (stack.environment.backend) await writeBackend(stack, this.#state);
    else await this.update({ state: await this.text() });
    const copy = stack.environment.backend
      ? await readBackend(stack)
      : (await readHostRecord(this.#host.docker, this.#host))?.state;
    if (!isDeepStrictEqual((await decodeState(copy ?? "", where)).resources, this.#state.resources))
      throw new Failure(
        `The copy of the state ${where} differs from the one ${source.where}, which stays in use. Check the backend, and deploy again.`,
      );
    if (stack.environment.backend) await this.update({});
    this.#source = undefined;
    this.#text = undefined;
    rememberDeploy(stack);
    log(
      `The state of ${stack.id} was ${source.where}, and is now ${where}. ${(await source.leave()) ?? ""}`.trim(),
    );
  }

  /** Takes the state that Terraform has saved. `hasSwitched` says whether the deploy got to its last step's end. */
  async save(text: string, hasSwitched: boolean): Promise<void> {
    await this.move();
    const stack = this.#stack;
    const before = this.#state;
    const state = await decodeState(text, whereIs(stack));
    this.#state = state;
    if (!state.resources?.length) {
      this.#record = { ...this.#record, state: stack.environment.backend ? undefined : text };
      forgetDeploy(stack);
      return removeHostRecord(this.#host.docker, this.#host.owner);
    }
    const deployed = readDeployed(state);
    const isFinished = hasSwitched && state.serial !== before.serial && deployed?.unsettled.length === 0;
    await this.update({
      state: stack.environment.backend ? undefined : text,
      units: unitIds(state),
      retiredSecrets: withRetired(this.#record.retiredSecrets, before, state),
      ...(isFinished && { isUnfinished: false }),
    });
    if (!deployed) return;
    rememberDeploy(stack);
    const former = readDeployed(before)?.environment;
    if (former && former.name !== deployed.environment.name)
      await removeHostRecord(this.#host.docker, former);
  }

  /** Whether a state differs from the present one only in steps and in images, which a deploy pulls as it needs them. */
  async hasSameResources(text: string): Promise<boolean> {
    const idsIn = ({ resources = [] }: State) =>
      resources
        .filter(({ type }) => type !== "terraform_data" && type !== "docker_image")
        .flatMap(({ instances }) => instances.map(({ attributes }) => attributes.id));
    return isDeepStrictEqual(idsIn(this.#state), idsIn(await decodeState(text, whereIs(this.#stack))));
  }

  /** Writes follow one another, so the last one wins. */
  update(changes: Partial<HostRecord>): Promise<void> {
    this.#record = { ...this.#record, ...changes };
    const written = this.#writing.then(() => writeHostRecord(this.#host.docker, this.#host, this.#record));
    this.#writing = written.catch(() => {});
    return written;
  }
}

function unitIds(state: State): string[] {
  return ["docker_container", "docker_service"]
    .flatMap((type) => instancesOf<UnitState>(state, type))
    .map(({ attributes }) => attributes.id);
}
