/** A port on this machine that leads to the built-in Postgres through the engine, with a login that ends with the command. */
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import type Docker from "dockerode";
import { POSTGRES, TUNNEL_ACCESS } from "../../../postgres/config.ts";
import { postgresKind } from "../../../stacks/components/postgres.ts";
import { nameOf } from "../../host/engine/containers.ts";
import { parseEnv } from "../../host/engine/exec.ts";
import { type Host, openHost } from "../../host/host.ts";
import { locate } from "../../host/locate.ts";
import { runSql } from "../../host/psql.ts";
import { Failure } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import type { OutputOptions } from "../../terminal/report.ts";
import { printable } from "../../terminal/text.ts";
import { openLogin } from "./login.ts";
import { relay } from "./relay.ts";

interface TunnelOptions extends OutputOptions {
  readonly write?: boolean;
  readonly port?: number;
  readonly database?: string;
}

const LOOPBACK = "127.0.0.1";
const QUERY_MS = 30_000;

export async function runTunnel(id: string, options: TunnelOptions): Promise<void> {
  const { write: canWrite = false, database = POSTGRES.database } = options;
  const postgres = await builtInPostgres(await openHost(id));
  await checkDatabase(postgres, id, database);
  const login = await openLogin(postgres, { database, canWrite });
  const server = await listen(options.port).catch(async (error) => {
    await login.close();
    throw error;
  });
  server.on("connection", (client) => relay(client, postgres, login.user));
  const interrupted = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));

  const { user, password } = login;
  const { port } = server.address() as AddressInfo;
  const url = `postgres://${user}:${password}@${LOOPBACK}:${port}/${encodeURIComponent(database)}`;
  const parts = { environment: id, url, host: LOOPBACK, port, database, user, password, canWrite };
  console.log(options.json ? JSON.stringify(parts) : url);
  log(
    `This URL ${canWrite ? "can read and change" : "can only read"} the data of ${id}. It works until Ctrl-C.`,
  );

  const wasInterrupted = await Promise.race([interrupted.then(() => true), login.ended.then(() => false)]);
  server.close();
  if (wasInterrupted) return login.close();
  throw new Failure(
    `The tunnel has ended, because the Postgres of ${id} stopped or the connection to the engine was lost. Run the command again for a new URL.`,
  );
}

async function builtInPostgres(host: Host): Promise<Docker.Container> {
  const { id, postgres } = host.environment;
  if (postgres === "external")
    throw new Failure(
      `${id} uses an external Postgres, which firsthop has no login for. Connect to it as its provider says.`,
    );
  if (!postgres) throw new Failure(`${id} has no Postgres, so there is nothing to connect to.`);
  const { found } = await locate(host, postgresKind.role);
  const running = found.find(({ State }) => State === "running");
  if (!running) {
    const states = found.map((each) => `${nameOf(each)} is ${each.State}`).join(", ");
    throw new Failure(`${states}. "firsthop logs ${id} postgres" may say why.`);
  }
  const container = host.docker.getContainer(running.Id);
  if (!parseEnv((await container.inspect()).Config.Env).POSTGRES_ACCESS?.includes(TUNNEL_ACCESS))
    throw new Failure(
      `The Postgres of ${id} was deployed by an earlier firsthop, and lets no tunnel in. Run "firsthop deploy ${id}" first.`,
    );
  return container;
}

async function checkDatabase(postgres: Docker.Container, id: string, name: string): Promise<void> {
  const sql =
    "SELECT jsonb_agg(datname ORDER BY datname) FROM pg_database WHERE datallowconn AND NOT datistemplate";
  const names: string[] = JSON.parse(await runSql(postgres, sql, "postgres", QUERY_MS));
  if (!names.includes(name))
    throw new Failure(
      `${id} has no database ${JSON.stringify(name)}. Give --database one of: ${printable(names.join(", "))}.`,
    );
}

async function listen(port = 0): Promise<Server> {
  // A client that has finished sending may still have an answer to read.
  const server = createServer({ allowHalfOpen: true, noDelay: true }).listen(port, LOOPBACK);
  await once(server, "listening").catch(({ code }: NodeJS.ErrnoException) => {
    const cause = code === "EADDRINUSE" ? "is in use" : `cannot be opened (${code})`;
    throw new Failure(`Port ${port} of this machine ${cause}. Give another --port, or none for a free one.`);
  });
  return server;
}
