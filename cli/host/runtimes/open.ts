import type Docker from "dockerode";
import type { StepContext } from "../../../stacks/steps.ts";
import { connect } from "../engine/connect.ts";
import type { Runtime } from "./runtime.ts";
import { SingleHost } from "./single-host.ts";

/** `docker` is a connection to the environment's engine, if there is one already. */
export async function openRuntime(context: StepContext, docker?: Docker): Promise<Runtime> {
  const engine = docker ?? (await connect(context.engine));
  if (!context.swarm) return new SingleHost(engine, context);
  const { Swarm } = await import("./swarm.ts");
  return new Swarm(engine, context, context.swarm);
}
