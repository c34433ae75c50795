/**
 * Changes a store's password while it runs, in two phases. The store first accepts the new one beside the old, and
 * drops the old one only when no replica has it any more. So neither a rotation nor its failure locks a replica out.
 */

import { hash } from "node:crypto";
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { POSTGRES } from "../../postgres/config.ts";
import { isRelease } from "../../stacks/components/index.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { referencesIn } from "../../stacks/description/references.ts";
import { dockerName, type Owner } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import type { Passwords, StepContext } from "../../stacks/steps.ts";
import { VALKEY } from "../../valkey/config.ts";
import { valkeyCli } from "../../valkey/scripts.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { repeatNextTime } from "../deploy/marker.ts";
import { unlessMissing, unlessStatus } from "../host/engine/connect.ts";
import { listContainers } from "../host/engine/containers.ts";
import { exec, execOrFail } from "../host/engine/exec.ts";
import { getFiles } from "../host/engine/tar.ts";
import { runSql } from "../host/psql.ts";
import { without } from "../review/differences.ts";

interface Rotation {
  /** Returns how to undo it, if the serving release could not live with it for good. */
  accept(
    server: Docker.Container,
    password: string,
    clients: () => Promise<string[]>,
  ): Promise<(() => Promise<unknown>) | undefined>;
  dropOthers(server: Docker.Container, password: string): Promise<unknown>;
}

const valkeyRule = (password: string) => `#${hash("sha256", password)}`;

/** A Valkey user can have several passwords. */
const valkey: Rotation = {
  accept: (server, password) => setValkeyPasswords(server, valkeyRule(password)).then(() => undefined),
  dropOthers: (server, password) => setValkeyPasswords(server, `resetpass ${valkeyRule(password)}`),
};

function setValkeyPasswords(server: Docker.Container, rules: string): Promise<unknown> {
  const command = [
    "sh",
    "-c",
    readScript("valkey/set-passwords.sh"),
    "passwords",
    VALKEY.loginFile,
    VALKEY.appUser,
  ];
  return execOrFail(server, [...command, ...valkeyCli()], { stdin: Readable.from([`${rules}\n`]) });
}

/** A Postgres role has one password. So the containers that have the other one are let in by their addresses meanwhile. */
const postgres: Rotation = {
  async accept(server, password, clients) {
    const { role, database } = POSTGRES;
    const login = ["psql", "-XAtwc", "", "--host=127.0.0.1", `--username=${role}`, database];
    const isCurrent = (await exec(server, login, { env: { PGPASSWORD: password } })).code === 0;
    const verifier = isCurrent
      ? ""
      : await runSql(server, `SELECT rolpassword FROM pg_authid WHERE rolname = '${role}'`, "postgres");
    const holders = verifier ? await clients() : [];
    if (verifier) await trustClients(server, holders);
    // The serving release's password is the one that a restart brings back.
    if (verifier) await saveLogin(server, "first");
    if (!isCurrent) await setPostgresPassword(server, password);
    if (!verifier) return saveLogin(server, isCurrent ? "first" : "always").then(() => undefined);
    return async () => {
      // An accessory may have been given the new password by now.
      await trustClients(server, await clients());
      await setPostgresPassword(server, verifier);
      await trustClients(server, without(await clients(), holders));
    };
  },
  async dropOthers(server) {
    await saveLogin(server, "always");
    await trustClients(server, []);
  },
};

/** Postgres takes a verifier in a password's place. */
function setPostgresPassword(server: Docker.Container, password: string): Promise<unknown> {
  const text = `convert_from(decode('${Buffer.from(password).toString("base64")}', 'base64'), 'UTF8')`;
  const quiet =
    "SET log_min_error_statement = panic; SET log_statement = none; SET log_min_duration_statement = -1;";
  return runSql(
    server,
    `${quiet} DO $do$ BEGIN EXECUTE format('ALTER ROLE ${POSTGRES.role} PASSWORD %L', ${text}); END $do$`,
    "postgres",
  );
}

function saveLogin(server: Docker.Container, when: "first" | "always"): Promise<unknown> {
  return execOrFail(server, [
    "sh",
    "-c",
    readScript("postgres/save-login.sh"),
    "save",
    POSTGRES.loginFile,
    POSTGRES.role,
    when,
  ]);
}

function trustClients(server: Docker.Container, addresses: readonly string[]): Promise<unknown> {
  const { accessFile, database, role } = POSTGRES;
  return execOrFail(server, [
    "sh",
    "-c",
    readScript("postgres/trust-clients.sh"),
    "trust",
    accessFile,
    database,
    role,
    ...addresses,
  ]);
}

const ROTATIONS = { valkey, postgres };

type Input = StepContext & Passwords;

/** In each store that is running, or only in `role`. */
export function acceptPasswords(deploy: Deploy, input: Input, role?: string): Promise<unknown> {
  const clients = () => clientAddresses(deploy);
  return inEachStore(deploy, input, async (store, server, password) => {
    if (role !== undefined && role !== store) return;
    const undo = await ROTATIONS[store].accept(server, password, clients);
    // The server may be another container by then, which has started with the old password.
    if (undo) deploy.onFailure(() => repeatNextTime(deploy).then(undo).catch(unlessStatus(404, 409)));
  });
}

/** Once the old release has stopped. A new password makes `prepare` run, so without that there is nothing to drop. */
export async function dropOldPasswords(deploy: Deploy, input: Input): Promise<void> {
  if (deploy.hasPrepared || deploy.store.found.record?.isUnfinished)
    await inEachStore(deploy, input, (store, server, password) =>
      ROTATIONS[store].dropOthers(server, password),
    );
}

/** Before Valkey is replaced. 0.2.0 gave it the password in its config, and left no file for its successor to start with. */
export async function saveValkeyPasswords(docker: Docker, owner: Owner): Promise<void> {
  const server = await runningStore(docker, owner, "valkey");
  // One that does not answer must still be replaceable.
  if (server) await setValkeyPasswords(server, "").catch(() => {});
}

/** For a drill's copy of a store, whose own volume has no such file. */
export async function loginOf(docker: Docker, owner: Owner, role: string): Promise<Record<string, string>> {
  const [store] = await listContainers(docker, owner, (other) => other === role);
  const path = { valkey: VALKEY.loginFile, postgres: POSTGRES.loginFile }[role];
  const [file] =
    (store && path && (await unlessMissing(getFiles(docker.getContainer(store.Id), path)))) || [];
  return file ? { APP_LOGIN: file.toString().trim() } : {};
}

function inEachStore(
  { docker }: Deploy,
  { owner, passwords }: Input,
  act: (store: keyof typeof ROTATIONS, server: Docker.Container, password: string) => Promise<unknown>,
): Promise<unknown> {
  return Promise.all(
    (["valkey", "postgres"] as const).map(async (store) => {
      const password = passwords?.[store];
      const server = password && (await runningStore(docker, owner, store));
      if (server) await act(store, server, password);
    }),
  );
}

async function runningStore(
  docker: Docker,
  owner: Owner,
  role: string,
): Promise<Docker.Container | undefined> {
  const running = (await listContainers(docker, owner, (other) => other === role)).find(
    ({ State }) => State === "running",
  );
  return running && docker.getContainer(running.Id);
}

/** Of the running containers that were given the password: the release's, and the accessories that refer to it. */
async function clientAddresses({ runtime, before, environment: after }: Deploy): Promise<string[]> {
  const hasPassword = (environment: Environment) =>
    Object.entries(environment.accessories)
      .filter(([, { env }]) => referencesIn(env).some(([, from]) => /^postgres\.(url|password)$/.test(from)))
      .map(([name]) => dockerName(environment, `accessory-${name}`));
  const accessories = [before?.environment ?? after, after].flatMap(hasPassword);
  const clients = (await runtime.units()).filter(
    ({ name, role }) => isRelease(role) || accessories.includes(name),
  );
  return clients.flatMap(({ addresses }) => addresses);
}
