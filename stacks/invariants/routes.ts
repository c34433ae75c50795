/** Every public route passes the flood limit, and gives the app a true address with the edge's proof. */

import { isDeepStrictEqual } from "node:util";
import { EDGE_SECRET_HEADER } from "../../middleware/env.ts";
import { ASSETS_SERVICE } from "../../traefik/assets.ts";
import { APP_SERVICE } from "../../traefik/balancer.ts";
import { CLIENT_IP_HEADER, listeners } from "../../traefik/layout.ts";
import { edgeGate } from "../components/edge.ts";
import { addressOf, at, blocks, isObject, references } from "../terraform/templates.ts";
import type { Code, Violation } from "./codes.ts";
import { edgeOptions } from "./first-hop.ts";
import { type Block, ROUTES_ADDRESS, type StackView, words } from "./stack.ts";

const found = (code: Code, problem: string): Violation => ({ code, resource: ROUTES_ADDRESS, problem });

export function* routes(stack: StackView): Generator<Violation> {
  const { routes } = stack.block(ROUTES_ADDRESS);
  const routers = at(routes, "http", "routers");
  const published = references(stack.block("terraform_data.switch").provisioner);
  if (!isObject(routers) || published.join() !== ROUTES_ADDRESS) {
    yield found("unreadable", "The routes are not written out where the deploy takes them from.");
    return;
  }
  yield* connections(stack, routes);
  const unpublished = privateEntryPoints(stack);
  const gated = listeners(true).map(({ publicName }) => publicName);
  for (const [name, router] of Object.entries(routers)) {
    // A router that names no entry point is on the default ones, which the public reaches.
    const entryPoints = words(at(router, "entryPoints") ?? at(router, "entrypoints"));
    const isOnly = (allowed: readonly string[]) =>
      entryPoints.length > 0 && entryPoints.every((each) => allowed.includes(each.toLowerCase()));
    const service = String(at(router, "service")).replace(/@file$/, "");
    if (service === "api@internal" && !isOnly(["admin"])) {
      yield found("insecure-edge", `The router ${name} serves Traefik's API.`);
    }
    if (isOnly(unpublished)) continue;
    for (const entryPoint of entryPoints.filter((each) => gated.includes(each.toLowerCase()))) {
      yield found("flood-limit", `The router ${name} is on ${entryPoint}, ahead of the connection limit.`);
    }
    const chain = middlewaresOf(routes, at(router, "middlewares"));
    if (
      !limitsEachClient(chain, "rateLimit", "average") ||
      !limitsEachClient(chain, "inFlightReq", "amount")
    ) {
      yield found("flood-limit", `The router ${name} lacks a rate or an in-flight limit for each client.`);
    }
    const reachesApp = references(at(routes, "http", "services", service))
      .map(addressOf)
      .includes(stack.app?.address ?? "");
    if ([APP_SERVICE, ASSETS_SERVICE].includes(service) || reachesApp)
      yield* headersForApp(stack, name, chain);
  }
}

/** The gate is whole, and no other router carries raw connections. */
function* connections({ edge, environment }: StackView, routes: unknown): Generator<Violation> {
  // A guest's connections pass its owner's gate.
  const gate = environment.join ? undefined : edgeGate(environment);
  for (const [protocol, own] of Object.entries({ tcp: gate?.routers ?? {}, udp: {} })) {
    const routers = at(routes, protocol, "routers");
    if (routers && (!isObject(routers) || Object.keys(routers).some((name) => !Object.hasOwn(own, name)))) {
      yield found("flood-limit", `There are ${protocol} routers, which no flood limit applies to.`);
    }
  }
  for (const [section, parts] of Object.entries(gate ?? {})) {
    for (const [name, part] of Object.entries(parts)) {
      if (isDeepStrictEqual(at(routes, "tcp", section, name), part)) continue;
      yield found("flood-limit", `The connection limit's tcp.${section}.${name} is not as generated.`);
    }
  }
  if (!edge) return;
  const options = edgeOptions(edge);
  for (const { publicName, publicPort } of listeners(environment.tls !== false)) {
    const option = (name: string) => options.get(`entrypoints.${publicName}.${name}`);
    if (option("address")?.endsWith(`:${publicPort}`) && (option("asdefault") ?? "false") === "false")
      continue;
    yield found("flood-limit", `Port ${publicPort} is not left to the connection limit, on ${publicName}.`);
  }
}

/** Those that are neither published nor handed connections by the gate. */
function privateEntryPoints({ edge }: StackView): string[] {
  const published = [
    ...blocks(edge?.block.ports).map(({ internal }) => String(internal)),
    ...listeners(true).map(({ address }) => address.split(":")[1]),
  ];
  return [...(edge ? edgeOptions(edge) : [])].flatMap(([option, address]) => {
    const name = /^entrypoints\.([^.]+)\.address$/.exec(option)?.[1];
    const port = /:(\d+)(\/\w+)?$/.exec(address)?.[1];
    return name && port && !published.includes(port) ? [name] : [];
  });
}

function middlewaresOf(routes: unknown, names: unknown, depth = 8): Block[] {
  return words(names).flatMap((name) => {
    const middleware = at(routes, "http", "middlewares", name.replace(/@file$/, ""));
    const chained = at(middleware, "chain", "middlewares");
    return chained && depth > 0 ? middlewaresOf(routes, chained, depth - 1) : blocks(middleware);
  });
}

/** Zero turns a limit off. Any source but the connection's address is one for all, or the client's choice. */
function limitsEachClient(chain: readonly Block[], kind: string, size: string): boolean {
  return chain.some((middleware) => {
    const source = at(middleware, kind, "sourceCriterion");
    const keys = [source, at(source, "ipStrategy")].flatMap((each) => Object.keys(each ?? {}));
    return Number(at(middleware, kind, size)) > 0 && keys.join() === "ipStrategy,ipv6Subnet";
  });
}

function* headersForApp(stack: StackView, router: string, chain: readonly Block[]): Generator<Violation> {
  const set = new Map(
    chain
      .flatMap((middleware) => Object.entries(at(middleware, "headers", "customRequestHeaders") ?? {}))
      .map(([header, value]) => [header.toLowerCase(), value]),
  );
  if (set.has(CLIENT_IP_HEADER.toLowerCase())) {
    yield found("client-ip-header", `The router ${router} overwrites ${CLIENT_IP_HEADER}.`);
  }
  const proof = stack.app?.env.get("EDGE_SECRET");
  if (proof && set.get(EDGE_SECRET_HEADER.toLowerCase()) !== proof) {
    yield found("edge-proof", `The router ${router} does not send the proof that the app expects.`);
  }
}
