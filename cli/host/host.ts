import { join } from "node:path";
import type Docker from "dockerode";
import type { Environment } from "../../stacks/description/environment.ts";
import { engineAddress } from "../../stacks/engine/address.ts";
import { type DescriptionRecord, readRecord } from "../../stacks/record.ts";
import { type Project, stackOf, synthesizeProject } from "../project/project.ts";
import { openRuntime, type Runtime } from "./runtimes/runtime.ts";

/** An environment, and a connection to the engine that it is on. */
export interface Host {
  readonly environment: Environment;
  /** Its containers are those of every node within reach. */
  readonly docker: Docker;
  readonly runtime: Runtime;
}

export async function openHost(id: string, project?: Project): Promise<Host> {
  const synthesized = project ?? (await synthesizeProject());
  const unfinished = synthesized.stacks.find((stack) => stack.id === id)?.json.locals as
    | { description?: DescriptionRecord }
    | undefined;
  const environment = unfinished?.description
    ? readRecord(unfinished.description)
    : stackOf(synthesized, id).environment;
  return connectHost(environment, synthesized.root);
}

export async function connectHost(environment: Environment, root: string): Promise<Host> {
  const { toolsImage, swarm } = environment;
  const engine = engineAddress(environment, (path) => join(root, path));
  const runtime = await openRuntime({ owner: environment, engine, toolsImage, swarm });
  return { environment, runtime, docker: await runtime.everywhere() };
}
