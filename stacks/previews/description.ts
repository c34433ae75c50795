/** A preview's description, from its environment's. A setting that is not named here is left out of previews. */

import { withoutMemorySizes } from "../../postgres/parameters.ts";
import { type AppEnvironment, hasApp } from "../description/environment.ts";
import { DescriptionError } from "../description/problems.ts";
import type { Description, Environment } from "../description/schema.ts";
import { deploySecretNames } from "../secrets/names.ts";
import { previewBackend } from "./identity.ts";
import type { Preview } from "./settings.ts";

const INHERITED = [
  "engine",
  "ssh",
  "registries",
  "secretsFile",
  "secretsCommand",
  "waivers",
  "basicAuth",
] as const satisfies readonly (keyof Description)[];

const LEAST_POSTGRES_MB = 128;
const VALKEY_DATA_MB = 32;

type Previews = NonNullable<Environment["previews"]>;

export function previewDomain({ domain }: Previews, id: string): string {
  return domain.replace("*", id);
}

/** `written` is the environment's description, and `parent` is that with its defaults. */
export function describePreview(
  written: Description,
  parent: Environment,
  id: string,
): { description: Description; preview: Preview } {
  const { previews, tls } = parent;
  if (!previews || !hasApp(parent)) {
    const message = 'It has none. Add previews: { domain: "*.preview.example.com" }.';
    throw new DescriptionError([{ path: `${parent.id}.previews`, message }]);
  }
  const description: Description = {
    ...Object.fromEntries(INHERITED.map((key) => [key, written[key]])),
    ...programsOf(written, parent, previews),
    ...storesOf(parent, previews),
    domain: previewDomain(previews, id),
    edge: { join: parent.join ?? parent.name },
    toolsImage: parent.toolsImage,
    agent: parent.agent,
    backups: false,
    address: parent.address,
    ports: parent.ports,
    tls: tls && { certificate: tls.certificate, hsts: `${tls.hsts}ms` },
    flood: { ...written.flood, connections: undefined },
    metrics: { port: parent.metrics.port },
    limits: written.limits && { ...written.limits, state: undefined },
    backend: previewBackend(parent, id),
    noindex: true,
    allowDataLoss: true,
  };
  const borrowed = [...new Set([...previews.secrets, ...deploySecretNames(parent)])];
  return {
    description,
    preview: {
      id,
      of: { id: parent.id, name: parent.name },
      max: previews.max,
      seed: previews.seed,
      borrowed,
    },
  };
}

function programsOf(written: Description, parent: AppEnvironment, previews: Previews): Description {
  const small = ({ memoryMb }: { readonly memoryMb: number }) => Math.min(memoryMb, previews.memoryMb);
  const each = <Settings>(
    all: Readonly<Record<string, Settings>> = {},
    filled: Readonly<Record<string, { readonly memoryMb: number }>>,
    more = {},
  ) =>
    Object.fromEntries(
      Object.entries(all).map(([name, one]) => [
        name,
        { ...one, ...more, memoryMb: small(filled[name] ?? previews) },
      ]),
    );
  const { app } = parent;
  return {
    app: {
      ...written.app,
      replicas: 1,
      memoryMb: small(app),
      env: { ...app.env, ...previews.env },
      secrets: app.secrets.filter((name) => !(name in previews.env)),
    },
    workers: each(written.workers, parent.workers, { replicas: 1 }),
    accessories: each(written.accessories, parent.accessories),
    schedules: previews.schedules ? each(written.schedules, parent.schedules) : {},
  };
}

/** An outside store holds the environment's data, so a built-in one takes its place. */
function storesOf({ postgres, valkey }: Environment, previews: Previews): Description {
  const database = typeof postgres === "object" ? postgres : undefined;
  const most = Math.max(previews.memoryMb, LEAST_POSTGRES_MB);
  // Sizes that were chosen for more memory would not fit.
  const inherited =
    database && database.memoryMb > most
      ? { ...database, parameters: withoutMemorySizes(database.parameters) }
      : database;
  const own = previews.postgres ?? (postgres !== false && inherited);
  return {
    postgres: own !== false && { ...own, memoryMb: Math.min(own?.memoryMb ?? most, most) },
    valkey: valkey !== false && { ...(typeof valkey === "object" && valkey), maxMemoryMb: VALKEY_DATA_MB },
  };
}
