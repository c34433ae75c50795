import { join } from "node:path";
import type Docker from "dockerode";
import type { Environment } from "../stacks/description/environment.ts";
import { engineAddress } from "../stacks/engine-address.ts";
import { type DescriptionRecord, readRecord } from "../stacks/record.ts";
import { connect } from "./engine/connect.ts";
import { type Project, stackOf, synthesizeProject } from "./project.ts";

/** An environment, and a connection to the engine that it is on. */
export interface Host {
  readonly environment: Environment;
  readonly docker: Docker;
}

export async function openHost(id: string, project?: Project): Promise<Host> {
  const synthesized = project ?? (await synthesizeProject());
  const unfinished = synthesized.stacks.find((stack) => stack.id === id)?.json.locals as
    | { description?: DescriptionRecord }
    | undefined;
  const environment = unfinished?.description
    ? readRecord(unfinished.description)
    : stackOf(synthesized, id).environment;
  return {
    environment,
    docker: await connect(engineAddress(environment, (path) => join(synthesized.root, path))),
  };
}
