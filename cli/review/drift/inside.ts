/** Asks the running services what is in force. Every command here only reads. */
import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { EDGE } from "../../../traefik/layout.ts";
import { VALKEY_CONFIG_FILE, valkeyCli } from "../../../valkey/scripts.ts";
import { servedCertificate } from "../../host/certificate.ts";
import { readRoutesFile, servedRoutes } from "../../host/engine/edge.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import { poll } from "../../system/poll.ts";
import { Failure } from "../../terminal/failure.ts";
import type { Inside } from "./live.ts";

type Reader = (container: Docker.Container, environment: Environment) => Promise<Inside>;

const START_GRACE_MS = 20_000;

const POSTGRES_QUERY = `select json_build_object(
  'accessFile', pg_read_file('${POSTGRES.accessFile}'),
  'altered', (select coalesce(json_object_agg(name, setting), '{}') from pg_file_settings where sourcefile like '%.auto.conf'),
  'powers', (select coalesce(json_object_agg(rolname, powers), '{}') from (
    select rolname, concat_ws(' ',
      case when rolsuper then 'SUPERUSER' end, case when rolcreaterole then 'CREATEROLE' end,
      case when rolcreatedb then 'CREATEDB' end, case when rolreplication then 'REPLICATION' end,
      case when not rolcanlogin then 'NOLOGIN' end) powers
    from pg_roles where rolname = '${POSTGRES.role}') role where powers <> ''))`;

export function psql(sql: string): string[] {
  return ["psql", "-XAtw", "--dbname=postgres", "--command", sql];
}

const READERS: Readonly<Record<string, Reader>> = {
  edge: async (edge, { tls, domains }) => {
    const [listing, routesFile, served, certificates] = await Promise.all([
      execOrFail(edge, ["find", EDGE.routesDirectory, "-mindepth", "1", "-maxdepth", "1"]),
      readRoutesFile(edge),
      servedRoutes(edge),
      Promise.all((tls ? domains : []).map((domain) => servedCertificate(edge, domain))),
    ]);
    return { edge: { files: listing.split("\n").filter(Boolean), routesFile, served, certificates } };
  },
  valkey: async (valkey) => {
    const [config, acl, configFile] = await Promise.all([
      execOrFail(valkey, valkeyCli("--json", "CONFIG", "GET", "*")),
      execOrFail(valkey, valkeyCli("ACL", "LIST")),
      execOrFail(valkey, ["cat", VALKEY_CONFIG_FILE]),
    ]);
    if (!config.startsWith("{")) throw new Failure(`Valkey answered: ${config.trim()}`);
    return { valkey: { config: JSON.parse(config), acl, configFile } };
  },
  postgres: async (postgres) => ({
    postgres: JSON.parse(await execOrFail(postgres, psql(POSTGRES_QUERY), { user: POSTGRES.user })),
  }),
};

/** A service that has only just started gets time to answer. */
export async function readInside(
  role: string | undefined,
  container: Docker.Container,
  { State }: Docker.ContainerInspectInfo,
  environment: Environment,
): Promise<Inside> {
  const read = READERS[role ?? ""];
  if (!read || State.Status !== "running") return {};
  let inside: Inside = {};
  await poll(State.Health?.Status === "starting" ? START_GRACE_MS : 0, async () => {
    inside = await read(container, environment).catch((error) => {
      // Anything else is the connection to the engine, and says nothing about drift.
      if (error instanceof Failure || error.statusCode) return { fault: error.message };
      throw error;
    });
    return !inside.fault && (!inside.edge || inside.edge.served.routers?.["app@file"] !== undefined);
  });
  return inside;
}
