/** What only a service can get wrong. */
import { nodeConstraint } from "../names.ts";
import { at, blocks } from "../terraform/templates.ts";
import type { Violation } from "./codes.ts";
import { privateNetworks } from "./exposure.ts";
import { nested } from "./service-view.ts";
import { type StackView, words } from "./stack.ts";

export function* swarm(stack: StackView): Generator<Violation> {
  const { environment } = stack;
  for (const { address: resource, component, block } of stack.containers.values()) {
    if (!resource.startsWith("docker_service.")) continue;
    const isMeshed = blocks(block.ports).some(({ publish_mode }) => publish_mode !== "host");
    if (isMeshed && resource === stack.edge?.address) {
      yield { code: "routing-mesh", resource, problem: "It publishes a port through the routing mesh." };
    }
    const place = component?.place;
    if (!place) continue;
    const { constraints } = nested(block, "task_spec", "placement");
    if (!words(constraints).includes(nodeConstraint(environment, place))) {
      yield { code: "not-pinned", resource, problem: "It may run on a node that lacks its volume." };
    }
    if (["update_config", "rollback_config"].some((name) => nested(block, name).order === "start-first")) {
      yield { code: "create-before-destroy", resource, problem: "It is updated start-first." };
    }
  }
  for (const resource of environment.swarm?.encrypted ? privateNetworks(stack) : []) {
    if (at(stack.block(resource), "options", "encrypted") === undefined) {
      yield {
        code: "network-isolation",
        resource,
        problem: "The network is not encrypted, and swarm.encrypted is on.",
      };
    }
  }
}
