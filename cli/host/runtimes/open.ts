import type { StepContext } from "../../../stacks/steps.ts";
import { connect } from "../engine/connect.ts";
import type { Runtime } from "./runtime.ts";
import { SingleHost } from "./single-host.ts";

export async function openRuntime(context: StepContext): Promise<Runtime> {
  const docker = await connect(context.engine);
  if (!context.swarm) return new SingleHost(docker, context);
  const { Swarm } = await import("./swarm.ts");
  return new Swarm(docker, context, context.swarm);
}
