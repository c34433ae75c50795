import type { Routes } from "./routes.ts";

/** The part of Traefik's `/api/rawdata` that describes HTTP and TCP. */
export type ServedRoutes = Partial<Record<Section, Record<string, Record<string, unknown>>>>;

export interface RouteDifference {
  readonly path: string;
  readonly expected: unknown;
  readonly actual: unknown;
}

type Section = "routers" | "middlewares" | "services" | "tcpRouters" | "tcpMiddlewares" | "tcpServices";

/** Traefik ignores a broken routes file silently, so only its API can say what is in force. */
export function routeDifferences({ http, tcp }: Routes, served: ServedRoutes): RouteDifference[] {
  const sections = {
    routers: http.routers,
    middlewares: http.middlewares,
    services: http.services,
    // A guest's routes have no gate of their own.
    ...(tcp && { tcpRouters: tcp.routers, tcpMiddlewares: tcp.middlewares, tcpServices: tcp.services }),
  };
  return Object.entries(sections).flatMap(([section, wanted = {}]) => {
    const live = served[section as Section] ?? {};
    const extra = Object.keys(live)
      .filter((name) => !name.endsWith("@internal") && !Object.hasOwn(wanted, withoutProvider(name)))
      .map((name) => ({
        path: `${section}.${withoutProvider(name)}`,
        expected: undefined,
        actual: "present",
      }));
    const changed = Object.entries(wanted).flatMap(([name, config]) => {
      const path = `${section}.${name}`;
      const actual = live[`${name}@file`];
      if (!actual) return [{ path, expected: "present", actual: undefined }];
      return compare(path, { ...config, status: "enabled" }, actual);
    });
    return [...changed, ...extra];
  });
}

/** Traefik adds its defaults to what it reports, so only the expected keys are compared. */
function compare(path: string, expected: unknown, actual: unknown): RouteDifference[] {
  const different = [{ path, expected, actual }];
  if (typeof expected === "object" && expected !== null) {
    if (typeof actual !== "object" || actual === null) return different;
    if (Array.isArray(expected) && (actual as unknown[]).length !== expected.length) return different;
    return Object.entries(expected).flatMap(([key, value]) =>
      compare(`${path}.${key}`, value, (actual as Record<string, unknown>)[key]),
    );
  }
  const reported = typeof actual === "string" ? withoutProvider(actual) : actual;
  const omittedAsZero = actual === undefined && expected === 0;
  return reported === expected || omittedAsZero ? [] : different;
}

function withoutProvider(name: string): string {
  return name.replace(/@file$/, "");
}
