import { join } from "node:path";
import type Docker from "dockerode";
import { siteOf } from "../../stacks/components/site.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { engineAddress } from "../../stacks/engine/address.ts";
import type { StepContext } from "../../stacks/steps.ts";
import { warnOfHalfRestore } from "../backups/restore/records.ts";
import { findRoot } from "../project/app.ts";
import { contextFor, type Project, runningStackOf, synthesizeProject } from "../project/project.ts";
import { openRuntime } from "./runtimes/open.ts";
import type { Runtime } from "./runtimes/runtime.ts";

/** An environment, and a connection to the engine that it is on. */
export interface Host extends StepContext {
  readonly environment: Environment;
  /** Its containers are those of every node within reach. */
  readonly docker: Docker;
  readonly runtime: Runtime;
}

/** Warns of a restore that was cut short. */
export async function openHost(id: string, project?: Project): Promise<Host> {
  const host = await openHostQuietly(id, project);
  await warnOfHalfRestore(host.runtime.docker, host);
  return host;
}

/** For the commands that report such a restore in their own way. */
export async function openHostQuietly(id: string, project?: Project): Promise<Host> {
  const synthesized = project ?? (await synthesizeProject(findRoot(), contextFor(id)));
  return connectHost(runningStackOf(synthesized, id).environment, synthesized.root);
}

export async function connectHost(environment: Environment, root: string): Promise<Host> {
  const { toolsImage, swarm } = environment;
  const engine = engineAddress(environment, (path) => join(root, path));
  const context = { owner: environment, engine, toolsImage, swarm, site: siteOf(environment) };
  const runtime = await openRuntime(context);
  return { ...context, environment, runtime, docker: await runtime.everywhere() };
}
