/** What the other invariants judge is there, and is written out. */
import { valkeyKind } from "../components/valkey.ts";
import { blocks, hasExpression } from "../terraform/templates.ts";
import type { Violation } from "./codes.ts";
import type { StackView } from "./stack.ts";

const JUDGED_BLOCKS = ["ports", "mounts", "volumes", "networks_advanced", "upload"];
/** Blocks of a service that hold the others. */
const SECTIONS = ["task_spec", "container_spec", "endpoint_spec", "configs", "secrets"];

export function* readable({ graph, containers, components }: StackView): Generator<Violation> {
  const found = (resource: string, problem: string): Violation => ({ code: "unreadable", resource, problem });
  for (const [resource, { kind }] of components) {
    if (containers.has(resource) || !(kind.traffic || kind === valkeyKind)) continue;
    yield found(resource, "The container is missing, or has another address.");
  }
  for (const resource of [...graph.keys()].filter((address) => address.startsWith("module."))) {
    yield found(resource, "A module's resources are not in the synthesized JSON.");
  }
  for (const { address: resource, component, block, env } of containers.values()) {
    const isOurs = component !== undefined;
    const computed = [
      ...[...JUDGED_BLOCKS, ...SECTIONS].filter(
        (name) => typeof block[name] === "string" || blocks(block.dynamic).some((each) => name in each),
      ),
      ...["network_mode", "pid_mode"].filter((name) => hasExpression(block[name])),
      ...(isOurs && hasExpression([...env.keys()]) ? ["env"] : []),
    ];
    for (const name of computed) yield found(resource, `Its ${name} setting is computed.`);
    if (isOurs && block.must_run !== false) yield { code: "must-run", resource, problem: "must_run is on." };
  }
}
