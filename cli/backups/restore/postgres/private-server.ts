/**
 * A new cluster, run by a private server beside the live one. So a load cannot crash the live server, and one rename
 * swaps the databases, roles and settings together.
 */
import { posix } from "node:path";
import type Docker from "dockerode";
import { dataDirectory, POSTGRES } from "../../../../postgres/config.ts";
import { INITDB_OPTIONS } from "../../../../postgres/start-script.ts";
import { dockerName } from "../../../../stacks/names.ts";
import { execOrFail } from "../../../host/engine/exec.ts";
import type { Task } from "../../../host/engine/task.ts";
import type { Blueprint } from "../../../host/runtimes/runtime.ts";
import { unitHolding } from "../../holders.ts";
import type { Job, Loaded, Loading } from "../job.ts";
import { inLoader } from "../room.ts";
import { LOADING_FOLDER, storeSlot, storeVolume } from "../store.ts";
import { SESSION_OPTIONS, script } from "./database.ts";

const FOLDER = `${POSTGRES.volumeDirectory}/${LOADING_FOLDER}`;
export const DUMP_FILE = `${FOLDER}/dump`;
/** Where the private server's container has the live volume, with the live server's socket. */
export const LIVE = "/live";

/** They follow the live server's arguments. Its cluster is thrown away if the load is cut short, so it need not be durable. */
const PRIVATE_SETTINGS = [
  "listen_addresses=",
  `unix_socket_directories=${POSTGRES.socketDirectory}`,
  "shared_buffers=32MB",
  "max_parallel_workers=0",
  "max_locks_per_transaction=1024",
  "autovacuum=off",
  "fsync=off",
  "full_page_writes=off",
  "min_wal_size=32MB",
  "max_wal_size=64MB",
  // Its log is in memory, and only read if it does not start.
  "log_min_duration_statement=-1",
  "log_statement=none",
].flatMap((setting) => ["-c", setting]);

/** The server that a private one is to be like. */
type Model = Pick<Blueprint, "image" | "user" | "memoryMb" | "tmpfs" | "command">;

/** `fill` loads the data into the running server. */
export async function withPrivateServer(
  job: Loading,
  fill: (server: Docker.Container, major: number) => Promise<Loaded>,
): Promise<Loaded> {
  const { host } = job;
  const unit = await unitHolding(host, "postgres");
  const model = await host.runtime.blueprint(unit);
  return inLoader(job, privateContainer(job, model), async (server) => {
    const major = await startPrivateServer(server, model);
    const loaded = await fill(server, major);
    await stopPrivateServer(server);

    const { PGDATA } = model.env;
    const directory = PGDATA === dataDirectory(undefined) ? dataDirectory(major) : String(PGDATA);
    const live = posix.relative(POSTGRES.volumeDirectory, directory);
    // What ALTER SYSTEM set belongs to the host, and stays.
    await shell(server, '[ ! -e "$1" ] || cp "$1" "$PGDATA"', `${LIVE}/${live}/postgresql.auto.conf`);
    return { ...loaded, slot: storeSlot(job, "postgres", unit, { live, loaded: "data" }) };
  });
}

/** `loaded` is the cluster's path in the loading folder. */
export function privateContainer(
  job: Job,
  { image, user, tmpfs, memoryMb }: Model,
  loaded = "data",
): Partial<Task> {
  return {
    image,
    user,
    tmpfs,
    // Loading a row takes more memory than dumping it did.
    memoryMb: 2 * memoryMb,
    env: {
      PGDATA: `${FOLDER}/${loaded}`,
      PGHOST: POSTGRES.socketDirectory,
      PGOPTIONS: SESSION_OPTIONS,
      LC_ALL: "C",
      INITDB_OPTIONS,
      ACCESS_FILE: POSTGRES.accessFile,
    },
    mounts: [
      { volume: storeVolume(job, "postgres"), target: POSTGRES.volumeDirectory },
      { volume: dockerName(job.host.owner, "postgres"), target: LIVE, readOnly: true, noCopy: true },
    ],
  };
}

export function privateArguments({ command }: Model): string[] {
  return [...command.slice(command.indexOf("-c")), ...PRIVATE_SETTINGS];
}

/** On an empty cluster. Returns its major version. */
export async function startPrivateServer(server: Docker.Container, model: Model): Promise<number> {
  await shell(server, script("server.sh"), ...privateArguments(model));
  return Number(await shell(server, 'cat "$PGDATA/PG_VERSION"'));
}

/** Its cluster is then durable. */
export async function stopPrivateServer(server: Docker.Container): Promise<void> {
  await shell(server, "pg_ctl stop --silent --timeout=3600; initdb --sync-only >/dev/null");
}

export function shell(server: Docker.Container, text: string, ...args: string[]): Promise<string> {
  return execOrFail(server, ["sh", "-ec", text, "sh", ...args], { timeoutMs: Infinity });
}
