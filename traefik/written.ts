/**
 * A site's routes as Traefik gets them. It merges all files, and of two equal names silently takes the first. So a
 * guest's names get a prefix, and its rules are held to its domains, whatever its description and overrides say.
 */
import { deniedRule, IS_DENIED } from "./deny.ts";
import { hostRule } from "./hosts.ts";
import { EDGE, listeners } from "./layout.ts";
import { hashed } from "./password.ts";
import type { Router, Routes } from "./routes.ts";
import type { ServedRoutes } from "./served.ts";

export interface Served {
  readonly name: string;
  /** The name of the environment whose edge serves it. Absent where it has its own. */
  readonly join?: string | undefined;
}

/** Above an owner that has no domain, and so serves any host. */
const GUEST_PRIORITY = 1_000_000;
const REFERENCES = ["service", "services", "fallback", "middlewares", "serversTransport"];

/** No environment's name has an underscore, so no guest's prefix starts another's. */
export const prefixOf = ({ name, join }: Served) => (join ? `guest_${name}_` : "");

export function routesFileOf({ name, join }: Served): string {
  return join ? `${EDGE.routesDirectory}/guest_${name}.yml` : EDGE.routesFile;
}

export function asWritten(site: Served, domains: readonly string[], deployed: Routes): Routes {
  const routes = completed(deployed);
  return site.join ? asGuest(prefixOf(site), domains, routes) : routes;
}

/** With what Terraform cannot write: the passwords' hashes, and the rule for the denied addresses. */
function completed({ denied, ...routes }: Routes): Routes {
  const { http } = routes;
  const isDenied = denied && deniedRule(denied.split(" "));
  const each = <Part>(parts: Readonly<Record<string, Part>>, change: (part: Part) => Part) =>
    Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, change(part)]));
  const routers = isDenied
    ? each(http.routers, (router) => ({ ...router, rule: router.rule.replace(IS_DENIED, isDenied) }))
    : http.routers;
  return { ...routes, http: { ...http, routers, middlewares: each(http.middlewares, hashed) } };
}

/** Traefik reads each file as a template, and then as YAML. One that fails either blocks every site's changes. */
export function routesText(site: Served, routes: Routes): string {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = JSON.stringify(routes);
  // The owner's has a template on purpose. Two braces in a row are never JSON's own.
  return site.join ? text.replace(/\{(?=\{)|[\u007f-\u009f\ufffe\uffff]/g, escaped) : text;
}

function asGuest(prefix: string, domains: readonly string[], { http, tls }: Routes): Routes {
  const hosts = domains.map(hostRule).join(" || ");
  const open = listeners(true).map(({ name }) => name);
  const confined = Object.entries(http.routers)
    .filter(([, { entryPoints = open }]) => entryPoints.every((name) => open.includes(name)))
    .map(([name, router]): [string, Router] => [
      name,
      {
        ...router,
        rule: router.rule === hosts ? hosts : `(${hosts}) && (${router.rule})`,
        priority: GUEST_PRIORITY + (router.priority || router.rule.length),
      },
    ]);
  const sections = Object.entries({ ...http, routers: Object.fromEntries(confined) }).map(
    ([section, parts]) => [
      section,
      Object.fromEntries(Object.entries(parts).map(([name, part]) => [prefix + name, renamed(prefix, part)])),
    ],
  );
  const { certificates } = tls ?? {};
  return { http: Object.fromEntries(sections), ...(certificates && { tls: { certificates } }) };
}

function renamed(prefix: string, value: unknown, isName = false): unknown {
  if (Array.isArray(value)) return value.map((each) => renamed(prefix, each, isName));
  if (typeof value === "string")
    return isName && value !== "noop@internal" ? prefix + value.replace(/@.*/, "") : value;
  if (typeof value !== "object" || value === null) return value;
  // Each entry of a weighted service's `services` refers to one by `name`.
  const references = isName ? ["name"] : REFERENCES;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, renamed(prefix, each, references.includes(key))]),
  );
}

/** What Traefik serves, less what is another site's. For an owner, `guests` names those; by default any name is one. */
export function servedFor(site: Served, served: ServedRoutes, guests?: readonly string[]): ServedRoutes {
  const isOwn = (key: string) => {
    const [, holder] = /^(?:guest|maintenance)_([^_]+)_/.exec(key) ?? [];
    if (site.join || holder === site.name) return holder === site.name;
    return holder === undefined || guests?.includes(holder) === false;
  };
  return Object.fromEntries(
    Object.entries(served).map(([section, parts]) => [
      section,
      Object.fromEntries(Object.entries(parts).filter(([key]) => isOwn(key))),
    ]),
  );
}
