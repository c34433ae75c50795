import { checkLimits, type LimitSettings } from "../../middleware/env.ts";
import { isWildcard } from "../../traefik/hosts.ts";
import { backupsFor } from "../backups/settings.ts";
import { previewName } from "../previews/identity.ts";
import type { Preview } from "../previews/settings.ts";
import { conflicts } from "./conflicts.ts";
import { needingApp } from "./edge-only.ts";
import { largestBurst } from "./flood.ts";
import { idleSettings, withoutOwnersSettings } from "./guests.ts";
import { withMachineDefaults } from "./machine-defaults.ts";
import { origin } from "./origin.ts";
import { explain, type Problem, problemsOf } from "./problems.ts";
import { DEFAULT_TLS, type Environment, environmentSchema, type ParsedDescription } from "./schema.ts";
import { slug } from "./values.ts";

export { type AppEnvironment, type Environment, hasApp } from "./schema.ts";

export interface Reading {
  /** Absent where the description has the wrong shape. */
  readonly environment?: Environment;
  readonly problems: readonly Problem[];
  /** What an unfinished environment still needs. */
  readonly missing: readonly Problem[];
  readonly warnings?: readonly string[];
}

/** A preview has a key and a name that no description may give. */
export function readDescription(id: string, description: unknown, preview?: Preview): Reading {
  const options = { error: explain, reportInput: true };
  const parsed = environmentSchema.safeParse(
    id === "dev" ? withMachineDefaults(description, process.env) : description,
    options,
  );
  const problems = [
    ...problemsOf(slug.safeParse(preview?.of.id ?? id, options).error?.issues ?? [], [id]),
    ...problemsOf(parsed.error?.issues ?? [], [id]),
    ...limitProblems(id, (description as { limits?: unknown } | undefined)?.limits),
  ];
  if (!parsed.success) return { problems, missing: [] };

  const environment = {
    ...resolve(id, withoutOwnersSettings(parsed.data)),
    ...(preview && { preview, name: previewName(preview.of.name, preview.id) }),
  };
  const under = ({ path, message }: Problem) => ({ path: `${id}.${path}`, message });
  return {
    environment,
    problems: [
      ...problems,
      ...[...needingApp(environment, description), ...conflicts(environment), ...idleLimits(parsed.data)].map(
        under,
      ),
    ],
    missing: Array.from(missing(environment), under),
    warnings: idleSettings(id, parsed.data),
  };
}

function limitProblems(id: string, limits: unknown): Problem[] {
  return checkLimits(limits === undefined ? {} : limits).map(({ path, message, fix }) => ({
    path: [id, "limits", path].filter(Boolean).join("."),
    message: `${message} ${fix}`,
  }));
}

/** An `Environment` always has some, so this goes by what was written. */
function* idleLimits({ app, limits }: ParsedDescription): Generator<Problem> {
  const { deny: _enforcedByEdge, ...rules } = limits ?? {};
  if (!app || app.limiter || Object.values(rules).every((value) => value === undefined)) return;
  yield {
    path: "limits",
    message:
      "These are the limiter's rules, and app.limiter is false, so nothing would enforce them. Remove all but deny, and use flood for the edge's limits.",
  };
}

function resolve(id: string, { app, domain, ...parsed }: ParsedDescription): Environment {
  const isDev = id === "dev";
  // The first gives the URL, which a wildcard cannot.
  const main = domain.filter((name) => !isWildcard(name)).slice(0, 1);
  const domains = [...new Set([...main, ...domain])];
  const tls = parsed.tls ?? (isDev ? false : DEFAULT_TLS);
  const ports = { ...parsed.ports, http: parsed.ports.http ?? (isDev ? 8080 : 80) };
  const host = domains[0] ?? "127.0.0.1";
  const volumes = [app, ...Object.values(parsed.accessories).filter(({ backup }) => backup)].flatMap((each) =>
    Object.keys(each ? each.volumes : {}),
  );
  const hasData =
    app !== false &&
    (typeof parsed.postgres === "object" || typeof parsed.valkey === "object" || volumes.length > 0);
  return {
    ...parsed,
    backups: backupsFor(parsed.backups, { isDev, hasData }),
    ...(app ? { app } : { postgres: false, valkey: false }),
    id,
    isDev,
    domains,
    tls,
    ports,
    name: parsed.name ?? `firsthop-${id}`,
    ...(parsed.edge.join && { join: parsed.edge.join }),
    address: parsed.address ?? (isDev ? "127.0.0.1" : "0.0.0.0"),
    flood: { ...parsed.flood, burst: parsed.flood.burst ?? largestBurst(parsed.flood.perSecond) },
    limits:
      typeof parsed.valkey === "object"
        ? withValkeyShare(parsed.limits, parsed.valkey.maxMemoryMb)
        : parsed.limits,
    allowDataLoss: parsed.allowDataLoss ?? isDev,
    url: tls ? origin("https", host, ports.https) : origin("http", host, ports.http),
  };
}

/** Counters may take a quarter of Valkey. They go on past its limit, so the app's code may not raise this. */
function withValkeyShare(limits: LimitSettings, maxMemoryMb: number): LimitSettings {
  const valkeyMegabytes = limits?.state?.valkeyMegabytes ?? Math.floor(maxMemoryMb / 4);
  return { ...limits, state: { ...limits?.state, valkeyMegabytes } };
}

function* missing({ app, domains, isDev, join, tls }: Environment): Generator<Problem> {
  if (!app) return;
  if (!app.image && !app.build)
    yield {
      path: "app.image",
      message:
        "Name the app's image, or give app.build a folder with a Dockerfile. For only an edge, set app: false.",
    };
  if (domains.length === 0 && (!isDev || tls || join))
    yield { path: "domain", message: "Name the domain that points at the host." };
}
