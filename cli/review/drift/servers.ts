/** Ties each server to how drift reads it, judges it, and saves its data before a repair replaces it. */

import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import { acmeOf } from "../../../stacks/components/edge.ts";
import { extensionsOf } from "../../../stacks/components/postgres.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { hostsOf } from "../../../stacks/description/guests.ts";
import { VALKEY } from "../../../valkey/config.ts";
import { VALKEY_CONFIG_FILE, VALKEY_CONFIG_VARIABLE, valkeyCli } from "../../../valkey/scripts.ts";
import { servedCertificate } from "../../host/certificate.ts";
import { listRoutesFolder, readRoutesFile, servedRoutes } from "../../host/engine/edge.ts";
import { exec, execOrFail } from "../../host/engine/exec.ts";
import { Register } from "../../host/sites/register.ts";
import { readMaintenanceFile, servedPage } from "../../maintenance/edge-files.ts";
import type { Deployed } from "../../project/terraform/deployed.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import { without } from "../differences.ts";
import { certificateDrift, type EdgeReading, routesDrift } from "./edge.ts";
import { type Mismatch, mismatch } from "./kinds.ts";
import type { Inside, LiveContainer } from "./live.ts";
import { type PostgresReading, postgresDrift, type ValkeyReading, valkeyDrift } from "./stores.ts";

interface Server<Reading = unknown> {
  /** Asks what is in force, and changes nothing. */
  read(container: Docker.Container, environment: Environment, docker: Docker): Promise<Reading>;
  /** False of a reading that is worth taking again, while it starts. */
  isReady?(reading: Reading): boolean;
  judge(
    reading: Reading,
    given: Deployed & { env: Map<string, string>; upForMs: number },
  ): Iterable<Mismatch>;
  /** The words for `safeguard`, where it is needed. */
  safeguardStep?(name: string, live: LiveContainer & { reading?: Reading }): string | false;
  safeguard?(container: Docker.Container): Promise<unknown>;
}

const START_GRACE_MS = 20_000;
const REWRITE_TIMEOUT_MS = 600_000;

const POSTGRES_QUERY = `select json_build_object(
  'accessFile', pg_read_file('${POSTGRES.accessFile}'),
  'altered', (select coalesce(json_object_agg(name, setting), '{}') from pg_file_settings where sourcefile like '%.auto.conf'),
  'powers', (select coalesce(json_object_agg(rolname, powers), '{}') from (
    select rolname, concat_ws(' ',
      case when rolsuper then 'SUPERUSER' end, case when rolcreaterole then 'CREATEROLE' end,
      case when rolcreatedb then 'CREATEDB' end, case when rolreplication then 'REPLICATION' end,
      case when not rolcanlogin then 'NOLOGIN' end) powers
    from pg_roles where rolname = '${POSTGRES.role}') role where powers <> ''))`;

const psql = (container: Docker.Container, sql: string, database: string = POSTGRES.user) =>
  execOrFail(container, ["psql", "-XAtw", `--dbname=${database}`, "--command", sql], { user: POSTGRES.user });

const edge: Server<EdgeReading> = {
  async read(container, environment, docker) {
    const { join, name, swarm, tls } = environment;
    const domains = hostsOf(environment);
    const register = Register.inside(docker, join ?? name, container);
    const claims = async () => (swarm ? undefined : register.sites());
    const [earlier, files, routesFile, text, served, certificates] = await Promise.all([
      claims(),
      listRoutesFolder(container),
      readRoutesFile(container, environment),
      readMaintenanceFile(container, environment),
      servedRoutes(container),
      Promise.all((tls ? domains : []).map((domain) => servedCertificate(container, domain))),
    ]);
    const maintenance = text ? { text, page: await servedPage(container, environment) } : undefined;
    // Before and after, as another environment may arrive or leave meanwhile.
    const sites = earlier && [...(await register.sites()), ...earlier];
    return { files, routesFile, sites, maintenance, served, certificates };
  },
  isReady: ({ served }) => served.routers?.["admin@file"] !== undefined,
  *judge(reading, { routes, upForMs, environment }) {
    if (routes) yield* routesDrift(environment, routes, reading);
    yield* certificateDrift(reading, upForMs, acmeOf(environment) !== undefined);
  },
};

const valkey: Server<ValkeyReading> = {
  async read(container) {
    const [config, acl, configFile, login] = await Promise.all([
      execOrFail(container, valkeyCli("--json", "CONFIG", "GET", "*")),
      execOrFail(container, valkeyCli("ACL", "LIST")),
      execOrFail(container, ["cat", VALKEY_CONFIG_FILE]),
      exec(container, ["cat", VALKEY.loginFile]),
    ]);
    if (!config.startsWith("{")) throw new Failure(`Valkey answered: ${config.trim()}`);
    return { config: JSON.parse(config), acl, configFile, login: login.stdout.trim() };
  },
  judge: (reading, { env }) => valkeyDrift(env.get(VALKEY_CONFIG_VARIABLE) ?? "", reading),
  safeguardStep: (name, { info: { State } }) =>
    State.Running &&
    !State.Restarting &&
    `Turn on the AOF of ${name} if it is off, and wait until all its data is on the volume`,
  safeguard: saveValkey,
};

const postgres: Server<PostgresReading> = {
  async read(container, environment) {
    const listed = extensionsOf(environment);
    const [settings, created] = await Promise.all([
      psql(container, POSTGRES_QUERY),
      listed.length > 0 ? psql(container, "select extname from pg_extension", POSTGRES.database) : "",
    ]);
    return { ...JSON.parse(settings), lacking: without(listed, created.split("\n")) };
  },
  judge: (reading, { env }) => postgresDrift(env.get("POSTGRES_ACCESS") ?? "", reading),
  safeguardStep: (name, { reading }) =>
    Object.keys(reading?.altered ?? {}).length > 0 && `Undo every ALTER SYSTEM in ${name}`,
  safeguard: (container) => psql(container, "alter system reset all"),
};

/** By role. */
export const SERVERS: Readonly<Record<string, Server>> = { edge, valkey, postgres };

/** A service that has only just started gets time to answer. */
export async function readInside(
  docker: Docker,
  role: string | undefined,
  container: Docker.Container,
  { State }: Docker.ContainerInspectInfo,
  environment: Environment,
): Promise<Inside> {
  const server = SERVERS[role ?? ""];
  if (!server || State.Status !== "running") return {};
  let inside: Inside = {};
  await poll(State.Health?.Status === "starting" ? START_GRACE_MS : 0, async () => {
    inside = await server.read(container, environment, docker).then(
      (reading) => ({ reading }),
      (error) => {
        // Anything else is the connection to the engine, and says nothing about drift.
        if (error instanceof Failure || error.statusCode) return { fault: error.message };
        throw error;
      },
    );
    return !inside.fault && server.isReady?.(inside.reading) !== false;
  });
  return inside;
}

export function* insideDrift(
  role: string | undefined,
  env: Map<string, string>,
  { reading, fault, info }: LiveContainer,
  deployed: Deployed,
  now: number,
): Generator<Mismatch> {
  if (fault) yield mismatch("not-answering", "live settings", "readable", fault);
  const given = {
    ...deployed,
    env,
    upForMs: now - Date.parse(info.State.StartedAt),
  };
  if (reading) yield* SERVERS[role ?? ""]?.judge(reading, given) ?? [];
}

/** With the AOF turned off by hand, a restart would go back to the day that was done. */
async function saveValkey(container: Docker.Container): Promise<void> {
  const { code, stdout, stderr } = await exec(container, valkeyCli("CONFIG", "SET", "appendonly", "yes"));
  let info = `${stdout}${stderr}`;
  const isSaved = async () => {
    info = await execOrFail(container, valkeyCli("INFO", "persistence"));
    return !/^aof_rewrite_(in_progress|scheduled):1/m.test(info);
  };
  if (code === 0 && (await poll(REWRITE_TIMEOUT_MS, isSaved)) && !/^aof_last_\w+_status:err/m.test(info))
    return;
  const cause = code === 0 ? "its AOF could not be written" : printable(info.trim());
  throw new Failure(
    `Valkey's data may not all be on its volume (${cause}), so it was not replaced. To go on with what is there, stop its container and repair again.`,
  );
}
