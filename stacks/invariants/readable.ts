/** What the other invariants judge is there, and is written out. */
import type { Violation } from "./codes.ts";
import { APP_ADDRESS, EDGE_ADDRESS, POSTGRES_ADDRESS, type StackView, VALKEY_ADDRESS } from "./stack.ts";
import { blocks, hasExpression } from "./templates.ts";

const REQUIRED = [EDGE_ADDRESS, APP_ADDRESS, VALKEY_ADDRESS];
const JUDGED_BLOCKS = ["ports", "mounts", "volumes", "networks_advanced", "upload"];

export function* readable({ graph, containers }: StackView): Generator<Violation> {
  const found = (resource: string, problem: string): Violation => ({ code: "unreadable", resource, problem });
  for (const resource of REQUIRED.filter((address) => !containers.has(address))) {
    yield found(resource, "The container is missing, or has another address.");
  }
  for (const resource of [...graph.keys()].filter((address) => address.startsWith("module."))) {
    yield found(resource, "A module's resources are not in the synthesized JSON.");
  }
  for (const { address: resource, block, env } of containers.values()) {
    const isOurs =
      [...REQUIRED, POSTGRES_ADDRESS].includes(resource) || resource.startsWith("docker_container.worker_");
    const computed = [
      ...JUDGED_BLOCKS.filter(
        (name) => typeof block[name] === "string" || blocks(block.dynamic).some((each) => name in each),
      ),
      ...["network_mode", "pid_mode"].filter((name) => hasExpression(block[name])),
      ...(isOurs && hasExpression([...env.keys()]) ? ["env"] : []),
    ];
    for (const name of computed) yield found(resource, `Its ${name} setting is computed.`);
    if (isOurs && block.must_run !== false) yield { code: "must-run", resource, problem: "must_run is on." };
  }
}
