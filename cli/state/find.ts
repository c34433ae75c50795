/** Finds an environment's state, also where the description has moved on from the place that has it. */
import { renameSync, rmSync } from "node:fs";
import { relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../../stacks/description/environment.ts";
import { stateLocation } from "../../stacks/state/shared.ts";
import { connectHost, type Host } from "../host/host.ts";
import { type Stack, withBackendAlone } from "../project/project.ts";
import { hasRealResources, type State } from "../project/terraform/state.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { localStateOf, readBackend } from "./backend.ts";
import { decodeState } from "./encoding.ts";
import { type HostRecord, readHostRecord, removeHostRecord } from "./host-record.ts";
import { readLastDeploy } from "./last-deploy.ts";

export interface FoundState {
  /** Empty where nothing was deployed. */
  readonly state: State;
  readonly record?: HostRecord | undefined;
  /** Set if the state is not yet where the description says. */
  readonly source?: Source;
}

export interface Source {
  /** As in "on the host". */
  readonly where: string;
  /** Once the state is safe in its new place. Returns what the user should know of the old copy. */
  leave(): Promise<string | undefined>;
}

/** For a command that only reads. */
export async function pullState(stack: Required<Stack>): Promise<State> {
  const { environment, root } = stack;
  // A backend's state may know another engine than the description does, so it is read without any.
  const inBackend = environment.backend && (await decodeState(await readBackend(stack), whereIs(stack)));
  if (inBackend && hasRealResources(inBackend)) return inBackend;
  return (await findState(stack, await connectHost({ ...environment, swarm: undefined }, root))).state;
}

export function whereIs(stack: Required<Stack>): string {
  const [type] = Object.keys(stack.environment.backend ?? {});
  const file = localStateOf(stack);
  if (file) return `in ${relative(stack.root, file)}`;
  return type ? `in the ${type} backend` : "on the host";
}

export async function findState(stack: Required<Stack>, host: Host): Promise<FoundState> {
  const { id, environment } = stack;
  const [record, inBackend] = await Promise.all([
    readHostRecord(host.docker, host),
    environment.backend && readBackend(stack),
  ]);
  if (record && record.environment !== id) {
    throw new Failure(
      `The name ${environment.name} belongs to the environment ${record.environment} on this host, so ${id} cannot have it. Give ${id} another name.`,
    );
  }
  const isRecordedHere = isDeepStrictEqual(
    stateLocation({ id, backend: record?.backend }),
    stateLocation(environment),
  );
  const state = await decodeState(inBackend ?? record?.state ?? "", whereIs(stack));
  if (record ? isRecordedHere : hasRealResources(state)) return { state, record };

  const former = record ? await inRecordedPlace(stack, record, state) : await inEarlierPlace(stack, host);
  if (!former || !hasRealResources(former.state)) return { state, record };
  if (state.lineage === former.state.lineage && Number(state.serial) >= Number(former.state.serial))
    return { state, record };
  if (state.lineage !== former.state.lineage && hasRealResources(state)) {
    throw new Failure(
      `The state of ${id} is ${former.source?.where}, and cannot move: another is ${whereIs(stack)} already. Name a backend that is empty, or put back the one that it had.`,
    );
  }
  return { record, ...former };
}

/** `own` is what the described place holds. If the user has moved the state by hand, the old place may be gone. */
async function inRecordedPlace(
  stack: Required<Stack>,
  record: HostRecord,
  own: State,
): Promise<FoundState | undefined> {
  if (!record.backend) {
    const source = { where: "on the host", leave: async () => undefined };
    return { state: await decodeState(record.state ?? "", source.where), source };
  }
  return inBackend(stack, record.backend).catch((error) => {
    if (hasRealResources(own)) return undefined;
    throw new Failure(
      `The state of ${stack.id} has to move from the backend that it had, which did not open. Set that backend's variables for one more deploy.\n${reasonOf(error)}`,
    );
  });
}

/** The host has no record under this name. The environment may have had another, or be from 0.2.0, which kept a file. */
async function inEarlierPlace(stack: Required<Stack>, host: Host): Promise<FoundState> {
  const { id, name, engine } = stack.environment;
  const last = readLastDeploy(stack);
  if (!last || last.name === name || last.engine !== engine) return inBackend(stack, { local: {} });
  const owner = { id, name: last.name };
  const record = await readHostRecord(host.docker, { ...host, owner });
  const where = `under the name ${last.name}`;
  const leave = () => removeHostRecord(host.docker, owner).then(() => undefined);
  return { state: await decodeState(record?.state ?? "", where), source: { where, leave } };
}

async function inBackend(stack: Required<Stack>, backend: Environment["backend"]): Promise<FoundState> {
  const former = withBackendAlone(stack, { ...stack.environment, backend });
  const where = whereIs(former);
  const file = localStateOf(former);
  const leave = async () => {
    if (!file) return `The old copy ${where} is no longer used. It holds secrets, so delete it.`;
    renameSync(file, `${file}.moved`);
    rmSync(`${file}.backup`, { force: true });
    return `The old copy is now ${relative(stack.root, file)}.moved. It holds secrets, so delete it.`;
  };
  return { state: await decodeState(await readBackend(former), where), source: { where, leave } };
}
