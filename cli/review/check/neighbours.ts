/** Environments that would get in each other's way. Synth refuses only those whose `engine` is the same text. */
import { posix } from "node:path";
import { sharedPort } from "../../../stacks/description/conflicts.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import type { Finding } from "../../../stacks/invariants/check.ts";
import { RECORD_ADDRESS } from "../../../stacks/record.ts";

export type Clash = Omit<Finding, "code"> & { readonly code: "shared-engine" };

export function clashesOf(environment: Environment, all: readonly Environment[]): Clash[] {
  return all
    .filter(({ id }) => id !== environment.id)
    .flatMap((other) => {
      const where = environment.engine ? "on the same engine" : "and neither names an engine";
      const sharesEdge = edgesOf(environment).some((edge) => edgesOf(other).includes(edge));
      const port = sharesEdge && sharedPort(environment, other);
      const sharesName =
        environment.name === other.name && machineOf(environment.engine) === machineOf(other.engine);
      return [
        ...(port ? [`${other.id} publishes port ${port} too, ${where}.`] : []),
        ...(sharesName ? [`${other.id} is named "${other.name}" too, ${where}.`] : []),
      ];
    })
    .map((problem) => ({
      code: "shared-engine",
      resource: RECORD_ADDRESS,
      problem,
      risk: "Whichever is deployed second would fail, or take the other's place.",
      fix: "Give each its own engine, or its own ports and name. With edge.join, one is served on the other's ports.",
    }));
}

function edgesOf({ engine, swarm }: Environment): string[] {
  return (swarm?.edges.length ? swarm.edges : [engine]).map(machineOf);
}

/** One text for all the ways to write an engine's address. */
function machineOf(engine = ""): string {
  if (!/^ssh:/i.test(engine)) {
    return engine && posix.normalize(engine.slice("unix://".length)).replace(/^\/var\/run\//, "/run/");
  }
  const { hostname = engine, port } = URL.parse(engine) ?? {};
  return `${hostname.toLowerCase().replace(/\.$/, "")}:${port || 22}`;
}
