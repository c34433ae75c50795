import { type Endpoint, findEndpoint, routeEndpoint } from "../credentials/endpoints.ts";
import { bytesOf } from "../settings/size.ts";
import type { Limits, RouteRule } from "../settings/types.ts";
import { type Meter, metersOf } from "../store/meter.ts";
import { canonicalPath, isSpeltAs, isUnder, pathMatcher, spellingsOf } from "./path.ts";

export interface Route {
  readonly meters: readonly Meter[];
  readonly by: NonNullable<RouteRule["by"]>;
  readonly shadow: boolean;
  readonly replaces: boolean;
  /** Its path has no `*` and no parameter. */
  readonly isExact: boolean;
  readonly namesOptions: boolean;
  readonly mail: boolean;
  readonly endpoint: Endpoint | undefined;
  readonly maxBodyBytes: number | undefined;
  /** Added to the address, where one set of meters counts several paths apart. */
  readonly keySuffix?: string;
  matches(method: string, path: string): boolean;
}

/** Which rules a request falls under, from its method and path alone. */
export interface Target {
  readonly endpoint: Endpoint | undefined;
  readonly routes: readonly Route[];
  /** Whether one of `apiKey`, `writeUser` and `writeIp` applies. */
  readonly general: boolean;
  /** A route takes the place of the endpoint's rules for an address. */
  readonly isLoosened?: boolean;
  readonly isOptions?: boolean;
  /** It is under Better Auth's base path. */
  readonly isAuth?: boolean;
  /** Absent where it is `limits.maxBody`. */
  readonly maxBodyBytes?: number;
}

const NO_ROUTES: readonly Route[] = [];
export const GENERAL: Target = { endpoint: undefined, routes: NO_ROUTES, general: true };
const GENERAL_AUTH: Target = { ...GENERAL, isAuth: true };

export class Scope {
  readonly routes: readonly Route[];
  readonly maxBodyBytes: number;
  readonly #authBasePath: string;
  readonly #writtenAuthBasePath: string;
  #basePath = "";
  #writtenBasePath = "";

  constructor({ routes, maxBody }: Limits, authBasePath: string) {
    this.#writtenAuthBasePath = authBasePath;
    this.#authBasePath = canonicalPath(authBasePath).replace(/\/$/, "");
    this.routes = Object.entries(routes).map(([name, route]) => routeOf(name, route));
    this.maxBodyBytes = bytesOf(maxBody);
  }

  /** For an app that is served under a prefix. Rules then match a path with it and without. */
  serveUnder(basePath: string): void {
    this.#writtenBasePath = basePath.trim().replace(/\/+$/, "");
    this.#basePath = canonicalPath(this.#writtenBasePath).replace(/\/$/, "");
  }

  /** Undefined for a request that no rule covers. An upgrade is no page load, whatever its path. */
  targetOf(rawMethod: string, path: string, isUpgrade = false): Target | undefined {
    const method = rawMethod.toUpperCase();
    const spellings = spellingsOf(path);
    let covered = isUpgrade || (method !== "GET" && method !== "HEAD");
    let endpoint: Endpoint | undefined;
    let isAuth = false;
    for (const spelling of this.#basePath
      ? spellings.flatMap((each) => this.#withAndWithoutBase(each))
      : spellings) {
      const isUnderBase = isUnder(spelling, this.#authBasePath);
      if (isUnderBase) endpoint ??= findEndpoint(method, spelling.slice(this.#authBasePath.length));
      isAuth ||= isUnderBase;
      covered ||= (isUnderBase && this.#authBasePath !== "") || isUnder(spelling, "/api");
    }
    const routes = this.#routesFor(method, spellings);
    const isOptions = method === "OPTIONS";
    if (routes.length === 0 && !endpoint && !isOptions)
      return covered ? (isAuth ? GENERAL_AUTH : GENERAL) : undefined;

    // A replacing rule may be looser, so it must match however the path is read.
    const replacing = routes.filter(
      (route) => route.replaces && spellings.every((spelling) => this.#matches(route, method, spelling)),
    );
    const isLoosened = endpoint && replacing.some((route) => route.isExact);
    const own = isOptions ? [] : routes.flatMap((route) => route.endpoint ?? []);
    endpoint ??= own.find(({ shadow }) => !shadow) ?? own[0];
    // A catch-all page may answer 200 to an odd spelling. That must not pass for a sign-in.
    if (endpoint?.proves && !this.#surelyReaches(endpoint, method, path))
      endpoint = { ...endpoint, proves: false };
    const hasOwnRules = (endpoint && !endpoint.shadow) || replacing.length > 0;
    const maxBodyBytes = Math.min(...spellings.map((spelling) => this.#maxBodyAt(routes, method, spelling)));
    return {
      endpoint,
      routes,
      general: covered && !hasOwnRules,
      isLoosened,
      isOptions,
      isAuth,
      maxBodyBytes,
    };
  }

  #withAndWithoutBase(path: string, base = this.#basePath): string[] {
    return base && isUnder(path, base) ? [path, path.slice(base.length) || "/"] : [path];
  }

  #matches(route: Route, method: string, spelling: string): boolean {
    return this.#withAndWithoutBase(spelling).some((each) => route.matches(method, each));
  }

  /** Of several routes, the largest holds. A shadow refuses nothing, so it can only raise the limit. */
  #maxBodyAt(routes: readonly Route[], method: string, spelling: string): number {
    const sizes = routes.flatMap((route) =>
      route.maxBodyBytes === undefined || !this.#matches(route, method, spelling)
        ? []
        : Math.max(route.maxBodyBytes, route.shadow ? this.maxBodyBytes : 0),
    );
    return sizes.length > 0 ? Math.max(...sizes) : this.maxBodyBytes;
  }

  #surelyReaches(endpoint: Endpoint, method: string, path: string): boolean {
    const pattern = endpoint.custom ? endpoint.path : this.#writtenAuthBasePath + endpoint.path;
    const paths = this.#withAndWithoutBase(path, this.#writtenBasePath);
    return method === endpoint.method && paths.some((each) => isSpeltAs(pattern, each));
  }

  #routesFor(method: string, spellings: readonly string[]): readonly Route[] {
    if (this.routes.length === 0) return NO_ROUTES;
    return this.routes.filter((route) =>
      spellings.some((spelling) => this.#matches(route, method, spelling)),
    );
  }
}

/** For a rule that is none of `limits`, counted by address and by `keySuffix`. */
export function targetFor(meters: readonly Meter[], keySuffix: string): Target {
  const route = { ...routeOf("", { path: "/*", windows: [] }), meters, keySuffix };
  return { endpoint: undefined, routes: [route], general: false };
}

function routeOf(name: string, route: RouteRule): Route {
  const matchesPath = pathMatcher(route.path);
  const methods = route.method
    ? [route.method].flat().map((method) => method.trim().toUpperCase())
    : undefined;
  // Frameworks answer HEAD with the GET handler.
  if (methods?.includes("GET")) methods.push("HEAD");
  const shadow = route.shadow === true;
  return {
    meters: metersOf(`routes.${name}`, `r.${name}`, route),
    by: route.by ?? "ip",
    shadow,
    // A rule that refuses nothing cannot stand in for one that does.
    replaces: route.replace === true && !shadow,
    isExact: !/\/[:*]/.test(route.path),
    namesOptions: Boolean(methods?.includes("OPTIONS")),
    mail: route.mail === true,
    endpoint: routeEndpoint(route),
    maxBodyBytes: route.maxBody && bytesOf(route.maxBody),
    matches: (method, path) => (!methods || methods.includes(method)) && matchesPath(path),
  };
}
