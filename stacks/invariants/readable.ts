/** What the other invariants judge is there, and is written out. */

import { blocks, hasExpression } from "../terraform/templates.ts";
import type { Violation } from "./codes.ts";
import type { StackView } from "./stack.ts";

const JUDGED_BLOCKS = ["ports", "mounts", "volumes", "networks_advanced", "upload"];
/** Blocks of a service that hold the others. */
const SECTIONS = ["task_spec", "container_spec", "endpoint_spec", "configs", "secrets"];

export function* readable({ graph, containers, environment, addressFor }: StackView): Generator<Violation> {
  const found = (resource: string, problem: string): Violation => ({ code: "unreadable", resource, problem });
  const required = [
    "edge",
    "app",
    ...(environment.valkey === "external" ? [] : ["valkey" as const]),
  ] as const;
  for (const resource of required.map(addressFor).filter((address) => !containers.has(address))) {
    yield found(resource, "The container is missing, or has another address.");
  }
  for (const resource of [...graph.keys()].filter((address) => address.startsWith("module."))) {
    yield found(resource, "A module's resources are not in the synthesized JSON.");
  }
  for (const { address: resource, role, block, env } of containers.values()) {
    const isOurs = role !== undefined;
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
