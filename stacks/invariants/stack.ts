/** A synthesized stack, in the terms that the invariants are written in. */
import type { Component } from "../components/component.ts";
import { componentsOf, isTask } from "../components/index.ts";
import type { Environment } from "../description/environment.ts";
import { type Graph, graphOf } from "../terraform/graph.ts";
import {
  addressOf,
  assignment,
  at,
  blocks,
  isObject,
  isOn,
  parseTemplate,
  references,
} from "../terraform/templates.ts";
import { asContainer } from "./service-view.ts";

export const ROUTES_ADDRESS = "local.step_switch";

export type Block = Readonly<Record<string, unknown>>;

export interface Mount {
  /** A volume's address if the stack declares it, else its name or the host's path. */
  readonly source: string;
  readonly target: string;
  readonly isVolume: boolean;
  readonly readOnly: boolean;
}

/** A container, or a service read as one. */
export interface ContainerBlock {
  readonly address: string;
  /** Absent for one of the user's own. */
  readonly component?: Component;
  readonly block: Block;
  /** Templates by name. As in Docker, the last of a name wins. */
  readonly env: ReadonlyMap<string, string>;
  readonly networks: readonly string[];
  readonly mounts: readonly Mount[];
}

export interface StackView {
  readonly environment: Environment;
  readonly graph: Graph;
  readonly containers: ReadonlyMap<string, ContainerBlock>;
  /** Every component that Terraform runs, by the address that the kit gives it. */
  readonly components: ReadonlyMap<string, Component>;
  readonly edge?: ContainerBlock;
  readonly app?: ContainerBlock;
  /** The block at an address, with locals put in place. Empty if there is none. */
  block(address: string): Block;
}

export function viewOf(json: Block, environment: Environment): StackView {
  const graph = graphOf(json);
  const block = (address: string) => blocks(withLocals(graph, graph.get(address)))[0] ?? {};
  const ofType = (type: string) => [...graph.keys()].filter((address) => address.startsWith(`${type}.`));
  const find = (type: string, name: unknown) =>
    references(name)
      .map(addressOf)
      .find((address) => address.startsWith(`${type}.`)) ??
    ofType(type).find((address) => block(address).name === name) ??
    String(name);

  const components = new Map(
    componentsOf(environment)
      .filter(({ kind }) => !isTask(kind.role))
      .map((each) => [`docker_${environment.swarm ? "service" : "container"}.${each.id}`, each]),
  );

  const containers = [...ofType("docker_container"), ...ofType("docker_service")].map(
    (address): ContainerBlock => {
      const container = address.startsWith("docker_service.") ? asContainer(block(address)) : block(address);
      const mount = (isVolume: boolean, source: unknown, target: unknown, readOnly: unknown) => ({
        source: isVolume ? find("docker_volume", source) : String(source),
        target: String(target),
        isVolume,
        readOnly: readOnly === true,
      });
      const { network_mode: mode } = container;
      return {
        address,
        component: components.get(address),
        block: container,
        env: new Map(words(container.env).map(assignment)),
        networks: [
          ...blocks(container.networks_advanced).map(({ name }) => name),
          ...(mode ? [mode] : []),
        ].map((name) => find("docker_network", name)),
        mounts: [
          ...blocks(container.mounts).map(({ type, source, target, read_only }) =>
            mount(type === "volume" && isOn(source), source, target, read_only),
          ),
          ...blocks(container.volumes).map(({ volume_name, host_path, container_path, read_only }) =>
            mount(isOn(volume_name), volume_name ?? host_path, container_path, read_only),
          ),
        ],
      };
    },
  );
  return {
    environment,
    graph,
    block,
    components,
    edge: containers.find(({ component }) => component?.kind.traffic === "first-hop"),
    app: containers.find(({ component }) => component?.kind.traffic === "routed"),
    containers: new Map(containers.map((each) => [each.address, each])),
  };
}

export function words(value: unknown): string[] {
  return [value ?? []].flat().map(String);
}

export function textOf(template: unknown): string {
  return parseTemplate(String(template ?? "")).text;
}

/** Terraform refuses a cycle of locals itself; the depth only keeps this from hanging on one. */
function withLocals(graph: Graph, value: unknown, depth = 8): unknown {
  const inner = (each: unknown) => withLocals(graph, each, depth);
  if (Array.isArray(value)) return value.map(inner);
  if (isObject(value))
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, inner(each)]));
  const [name, ...path] = /^\$\{local\.([\w.-]+)\}$/.exec(String(value))?.[1]?.split(".") ?? [];
  if (!name || name.startsWith("secret_") || depth === 0) return value;
  return withLocals(graph, at(graph.get(`local.${name}`), ...path) ?? value, depth - 1);
}
