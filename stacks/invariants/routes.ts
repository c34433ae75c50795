/** Every public route passes the flood limit, and gives the app a true address with the edge's proof. */
import { EDGE_SECRET_HEADER } from "../../middleware/env.ts";
import { CLIENT_IP_HEADER } from "../../traefik/layout.ts";
import type { Code, Violation } from "./codes.ts";
import { edgeOptions } from "./first-hop.ts";
import { type Block, ROUTES_ADDRESS, type StackView, words } from "./stack.ts";
import { addressOf, at, blocks, isObject, references } from "./templates.ts";

const found = (code: Code, problem: string): Violation => ({ code, resource: ROUTES_ADDRESS, problem });

export function* routes(stack: StackView): Generator<Violation> {
  const { routes } = stack.block(ROUTES_ADDRESS);
  const routers = at(routes, "http", "routers");
  const published = references(stack.block("terraform_data.switch").provisioner);
  if (!isObject(routers) || published.join() !== ROUTES_ADDRESS) {
    yield found("unreadable", "The routes are not written out where the deploy takes them from.");
    return;
  }
  for (const protocol of ["tcp", "udp"].filter((name) => at(routes, name, "routers"))) {
    yield found("flood-limit", `There are ${protocol} routers, which no flood limit applies to.`);
  }
  const unpublished = privateEntryPoints(stack);
  for (const [name, router] of Object.entries(routers)) {
    // A router that names no entry point is on all of them.
    const entryPoints = words(at(router, "entryPoints") ?? at(router, "entrypoints"));
    const isOnly = (allowed: readonly string[]) =>
      entryPoints.length > 0 && entryPoints.every((each) => allowed.includes(each.toLowerCase()));
    const service = String(at(router, "service")).replace(/@file$/, "");
    if (service === "api@internal" && !isOnly(["admin"])) {
      yield found("insecure-edge", `The router ${name} serves Traefik's API.`);
    }
    if (isOnly(unpublished)) continue;
    const chain = middlewaresOf(routes, at(router, "middlewares"));
    if (
      !limitsEachClient(chain, "rateLimit", "average") ||
      !limitsEachClient(chain, "inFlightReq", "amount")
    ) {
      yield found("flood-limit", `The router ${name} lacks a rate or an in-flight limit for each client.`);
    }
    const reachesApp = references(at(routes, "http", "services", service))
      .map(addressOf)
      .includes(stack.addressFor("app"));
    if (service === "app" || reachesApp) yield* headersForApp(stack, name, chain);
  }
}

function privateEntryPoints({ containers, addressFor }: StackView): string[] {
  const edge = containers.get(addressFor("edge"));
  const published = blocks(edge?.block.ports).map(({ internal }) => String(internal));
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
  const proof = stack.containers.get(stack.addressFor("app"))?.env.get("EDGE_SECRET");
  if (proof && set.get(EDGE_SECRET_HEADER.toLowerCase()) !== proof) {
    yield found("edge-proof", `The router ${router} does not send the proof that the app expects.`);
  }
}
