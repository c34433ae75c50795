/** Traefik is the only way in, and no neighbour can stand in for it. */
import { CLIENT_IP_HEADER, EDGE } from "../../traefik/layout.ts";
import { inputsOf } from "../terraform/graph.ts";
import { blocks, isOn } from "../terraform/templates.ts";
import type { Code, Violation } from "./codes.ts";
import type { ContainerBlock, StackView } from "./stack.ts";

const DATA_NETWORK = "docker_network.data";
/** The socket, and the folders that it is in. */
const DOCKER_SOCKET = /docker\.sock$|^\/(var\/?)?(run\/?)?$/;

export function* exposure(stack: StackView): Generator<Violation> {
  for (const container of stack.containers.values()) {
    for (const judge of [ports, hostAccess, networks, clientAddress]) {
      for (const [code, problem] of judge(container, stack))
        yield { code, resource: container.address, problem };
    }
  }
  for (const resource of privateNetworks(stack)) {
    const { internal, driver = "bridge" } = stack.block(resource);
    if (internal !== true || !["bridge", "overlay"].includes(String(driver))) {
      yield { code: "network-isolation", resource, problem: "The network is not internal." };
    }
  }
}

/** Those that carry requests or data, and must be internal. */
export function privateNetworks({ environment, graph }: StackView): string[] {
  if (!environment.app) return [];
  const accessories = "docker_network.accessories";
  return ["docker_network.app", DATA_NETWORK, ...(graph.has(accessories) ? [accessories] : [])];
}

type Problems = Generator<[Code, string]>;

function* ports(container: ContainerBlock, { edge }: StackView): Problems {
  const { block, networks } = container;
  const allowed: unknown[] = container === edge ? [EDGE.httpPort, EDGE.httpsPort] : [];
  for (const port of [block.ports ?? []].flat()) {
    const internal = blocks(port)[0]?.internal;
    if (!allowed.includes(internal)) yield ["published-port", `It publishes port ${internal ?? port}.`];
  }
  if (isOn(block.publish_all_ports)) yield ["published-port", "It publishes all its ports."];
  if (networks.includes("host")) yield ["published-port", "It is on the host's own network."];
  if (String(block.network_mode).startsWith("container:")) {
    yield ["network-isolation", "It shares another container's ports and networks."];
  }
}

function* hostAccess({ block, mounts }: ContainerBlock): Problems {
  if (isOn(block.privileged)) yield ["host-access", "It is privileged."];
  if (block.pid_mode === "host") yield ["host-access", "It sees the host's processes."];
  for (const { source } of mounts.filter((mount) => !mount.isVolume && DOCKER_SOCKET.test(mount.source))) {
    yield ["host-access", `It mounts the Docker socket, through ${source}.`];
  }
}

function* networks({ address, component, networks }: ContainerBlock, stack: StackView): Problems {
  if (address === stack.edge?.address && networks.includes(DATA_NETWORK)) {
    yield ["network-isolation", "Traefik is on the data network."];
  }
  if (component?.kind.isForeign) {
    const given = component.workload.networks.map((key) => `docker_network.${key}`);
    for (const network of networks.length > 0 ? networks : ["bridge"]) {
      if (!given.includes(network))
        yield ["network-isolation", `It is on ${network}, which ${component.setting} does not ask for.`];
    }
  }
  if (!component?.kind.data) return;
  // With no network named, Docker uses its default bridge.
  for (const network of networks.length > 0 ? networks : ["bridge"]) {
    if (network === DATA_NETWORK) continue;
    if (stack.block(network).internal !== true || stack.edge?.networks.includes(network)) {
      yield ["network-isolation", `It is on ${network}, which is routable or shared with Traefik.`];
    }
  }
}

function* clientAddress(
  { component, block, env }: ContainerBlock,
  { graph, environment }: StackView,
): Problems {
  const usesProof = (value: unknown) =>
    ["local.secret_EDGE_SECRET", "var.EDGE_SECRET"].some((name) => inputsOf(graph, value).has(name));
  if (component?.kind.traffic !== "routed") {
    if (!component?.kind.traffic && usesProof(block)) yield ["edge-proof", "It is given the edge's proof."];
    return;
  }
  if (environment.app?.limiter && !usesProof(env.get("EDGE_SECRET")))
    yield ["edge-proof", "The app is not given the edge's proof."];
  const header = env.get("CLIENT_IP_HEADER");
  if (header?.toLowerCase() !== CLIENT_IP_HEADER.toLowerCase()) {
    yield [
      "client-ip-header",
      `CLIENT_IP_HEADER is ${header || "not set"}, and Traefik sets ${CLIENT_IP_HEADER}.`,
    ];
  }
}
