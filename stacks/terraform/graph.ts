/** A synthesized stack as Terraform sees it: blocks by address, and what each depends on. */
import { addressOf, isObject, references, strings } from "./templates.ts";

export type Graph = ReadonlyMap<string, unknown>;

const PREFIXES = {
  locals: "local",
  variable: "var",
  output: "output",
  module: "module",
  provider: "provider",
};

export function graphOf(json: Readonly<Record<string, unknown>>): Graph {
  const entries = (value: unknown) => (isObject(value) ? Object.entries(value) : []);
  const under = (prefix: string, value: unknown) =>
    entries(value).map(([name, block]): [string, unknown] => [`${prefix}.${name}`, block]);
  return new Map([
    ...entries(json.resource).flatMap(([type, named]) => under(type, named)),
    ...entries(json.data).flatMap(([type, named]) => under(`data.${type}`, named)),
    ...Object.entries(PREFIXES).flatMap(([key, prefix]) => under(prefix, json[key])),
    ...["terraform", "import", "moved", "removed"].flatMap((key): [string, unknown][] =>
      json[key] ? [[key, json[key]]] : [],
    ),
  ]);
}

export function isResource(address: string): boolean {
  const [prefix = "", name] = address.split(".");
  return name !== undefined && prefix !== "data" && !Object.values(PREFIXES).includes(prefix);
}

/** All that a value draws on, directly or through the blocks that `follow` accepts. */
export function reachedFrom(graph: Graph, value: unknown, follow = (_address: string) => true): Set<string> {
  const reached = new Set(dependenciesOf(value));
  for (const address of reached) {
    if (follow(address)) for (const next of dependenciesOf(graph.get(address))) reached.add(next);
  }
  return reached;
}

/** The locals and variables that make up a value. */
export function inputsOf(graph: Graph, value: unknown): Set<string> {
  return reachedFrom(graph, value, (address) => address.startsWith("local."));
}

function dependenciesOf(block: unknown): string[] {
  const named = [...strings(block)]
    .filter(([, path]) => path[0] === "depends_on" || path.includes("replace_triggered_by"))
    .map(([address]) => address);
  return [...references(block), ...named].map(addressOf);
}
