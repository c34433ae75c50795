/** An environment with `edge.join` has no Traefik, so the settings of the whole edge are its owner's. */
import { isDeepStrictEqual } from "node:util";
import { sharedDomains } from "../../traefik/sites.ts";
import type { Problem } from "./problems.ts";
import {
  DEFAULT_EDGE,
  DEFAULT_TLS,
  type Description,
  type Environment,
  type ParsedDescription,
} from "./schema.ts";

/** Every name that the edge answers to for an environment. */
export function hostsOf({ domains, redirects }: Environment): readonly string[] {
  return [...domains, ...Object.keys(redirects)];
}

/** The setting that one of those is in. */
export function settingOfHost({ domains }: Environment, host: string): string {
  return domains.includes(host) ? "domain" : "redirects";
}

export function withoutOwnersSettings(parsed: ParsedDescription): ParsedDescription {
  const { edge, flood, tls } = parsed;
  if (!edge.join) return parsed;
  return {
    ...parsed,
    edge: { ...DEFAULT_EDGE, join: edge.join },
    flood: { ...flood, connections: undefined },
    tls: tls && { ...DEFAULT_TLS, certificate: tls.certificate, hsts: tls.hsts },
    ipv6: false,
  };
}

/** Only a warning, as environments often share a part of their description. Another image is harmless. */
export function idleSettings(id: string, parsed: ParsedDescription): string[] {
  const kept = withoutOwnersSettings(parsed);
  const { edge, flood, tls } = parsed;
  const differing = Object.entries({ edge, flood, tls }).flatMap(([section, settings]) =>
    Object.entries(settings || {})
      .filter(([key, value]) => key !== "image" && !isDeepStrictEqual(value, Object(kept)[section]?.[key]))
      .map(([key]) => `${section}.${key}`),
  );
  const idle = [...differing, ...(parsed.ipv6 === kept.ipv6 ? [] : ["ipv6"])];
  if (idle.length === 0) return [];
  return [
    `${id} joins the edge of ${parsed.edge.join}, whose description decides ${idle.join(", ")}. Here they have no effect.`,
  ];
}

export function* guestConflicts({ join, name, swarm }: Environment): Generator<Problem> {
  if (join === name) {
    yield {
      path: "edge.join",
      message: `"${join}" is this environment's own name. Name the one whose Traefik is to serve it.`,
    };
  }
  if (join && swarm) {
    yield {
      path: "edge.join",
      message:
        "A swarm restarts Traefik to add a network, so each guest's arrival would fail everyone's requests. Give this environment its own ports, or run it on one host.",
    };
  }
}

/** Of the environments of one description. The host has the last word, as it knows those of other projects too. */
export function* guestClashes(environments: readonly Environment[]): Generator<Problem> {
  for (const guest of environments.filter(({ join }) => join)) {
    const near = environments.filter((other) => other !== guest && other.engine === guest.engine);
    const owner = near.find(({ name }) => name === guest.join);
    if (owner?.join || owner?.swarm) {
      const fix = owner.join
        ? `is a guest itself. Join "${owner.join}"`
        : "is on a swarm, whose edge takes no guests. Use ports of its own";
      yield { path: `${guest.id}.edge.join`, message: `${owner.id} ${fix}.` };
    }
    const earlier = (other: Environment) => environments.indexOf(other) < environments.indexOf(guest);
    for (const other of near.filter(
      (each) => each === owner || (each.join === guest.join && earlier(each)),
    )) {
      for (const [own, theirs] of sharedDomains(hostsOf(guest), hostsOf(other))) {
        yield {
          path: `${guest.id}.${settingOfHost(guest, own)}`,
          message: `${own} is taken: ${other.id} serves ${theirs} on the same edge. Use another domain.`,
        };
      }
    }
  }
}

/** A guest's URL has the edge's ports, so it takes them from an owner that is described beside it. */
export function withOwnersPorts(
  description: Description,
  guest: Environment | undefined,
  all: readonly Environment[],
): Description {
  const owner = guest?.join && all.find(({ name, engine }) => name === guest.join && engine === guest.engine);
  return owner && !description.ports ? { ...description, ports: owner.ports } : description;
}
