/** Asks the image, the volume and the serving Postgres, and changes none of them. */

import { isDeepStrictEqual } from "node:util";
import type Docker from "dockerode";
import { dataDirectory, POSTGRES } from "../../../postgres/config.ts";
import {
  INSTALLED_EXTENSIONS,
  type InstalledExtension,
  PRELOAD_SETTING,
  preloadArguments,
} from "../../../postgres/extensions.ts";
import type { DataFolder, Found, ImageFacts } from "../../../postgres/fit.ts";
import { INITDB_OPTIONS } from "../../../postgres/start-script.ts";
import { dockerName } from "../../../stacks/names.ts";
import { readScript } from "../../../stacks/scripts.ts";
import type { Database } from "../../../stacks/steps.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { listContainers } from "../../host/engine/containers.ts";
import { runTask, runTaskOrFail, type TaskContext } from "../../host/engine/task.ts";
import { runSql } from "../../host/psql.ts";
import { envOf } from "../../host/replica.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";

/** Not every image has pg_config, so initdb says where the extensions are. */
const ASK_IMAGE = `set -e; awk "BEGIN {}"; postgres -V; echo "$(id -u):$(id -g)"
cd "$(initdb --show --pgdata=/none 2>&1 | sed -n 's/^share_path=//p')/extension"; echo *.control`;

export async function look(docker: Docker, context: TaskContext, database: Database): Promise<Found> {
  const [image, folders, installed] = await Promise.all([
    askImage(docker, context, database.image),
    askVolume(docker, context, database),
    askServer(docker, context, database),
  ]);
  return { image, folders, installed };
}

/** A library that does not load or a wrong parameter stops the server, so an empty one tries them. Gives its log if it fails. */
export async function startFault(docker: Docker, context: TaskContext, database: Database) {
  const options = [...(tunedArguments(database) ?? []), ...preloadArguments(database.extensions)];
  if (options.length === 0) return undefined;
  const script = [readScript("cli/deploy/database/try-start.sh"), "try", INITDB_OPTIONS, POSTGRES.accessFile];
  const command = [...script, "-c", `hba_file=${POSTGRES.accessFile}`, ...options];
  const { code, output } = await runInImage(
    docker,
    context,
    database.image,
    command,
    database.tuning?.memoryMb,
  );
  return code === 0 ? undefined : output || "It said nothing.";
}

/** Whether this very image is serving the data, with no extension and no new parameter to think about. */
export async function isUnchanged(
  docker: Docker,
  context: TaskContext,
  database: Database,
): Promise<boolean> {
  const [server] = await serversOf(docker, context, database);
  if (server?.State !== "running" || database.extensions.length > 0) return false;
  const [image, details] = await Promise.all([
    unlessMissing(docker.getImage(database.image).inspect()),
    docker.getContainer(server.Id).inspect(),
  ]);
  const { Cmd } = details.Config;
  const serverArguments = tunedArguments(database);
  return (
    image?.Id === details.Image &&
    envOf(details).PGDATA === dataDirectory(database.folder) &&
    !Cmd.some((word) => word.startsWith(PRELOAD_SETTING)) &&
    (!serverArguments || isDeepStrictEqual(Cmd.slice(Cmd.indexOf("-c")), serverArguments))
  );
}

/** With any that is crashing. */
export async function serversOf(docker: Docker, { owner }: TaskContext, { role }: Database) {
  const all = await listContainers(docker, owner, (other) => other === role);
  return all.filter(({ State }) => State === "running" || State === "restarting");
}

export function volumeOf({ owner }: TaskContext, { volume }: Database) {
  return { volume: dockerName(owner, volume), target: "/volume", noCopy: true };
}

function tunedArguments({ tuning }: Database): string[] | undefined {
  return tuning && JSON.parse(Buffer.from(tuning.encodedArguments, "base64").toString());
}

function runInImage(docker: Docker, context: TaskContext, image: string, command: string[], memoryMb = 0) {
  const room = { tmpfs: { "/tmp": "mode=1777" }, memoryMb: Math.max(512, memoryMb) };
  const task = { image, user: POSTGRES.user, entrypoint: ["sh", "-c"], command, ...room };
  return runTask(docker, context, task, (container) => container.remove({ force: true, v: true }));
}

async function askImage(docker: Docker, context: TaskContext, image: string): Promise<ImageFacts> {
  const output = await runInImage(docker, context, image, [ASK_IMAGE]).then(
    (outcome) => outcome.output,
    (error) => (error instanceof Failure ? reasonOf(error).replace(ASK_IMAGE, "It") : Promise.reject(error)),
  );
  const [, major, ids, files] = /\(PostgreSQL\) (\d+).*\n(\d+:\d+)\n(.*\.control)$/m.exec(output) ?? [];
  if (!ids || !files) {
    throw new Failure(
      `${image} cannot run as Postgres (${output.trim()}). It needs sh, awk, postgres and initdb on its PATH, and a user "${POSTGRES.user}". Build on the official image.`,
    );
  }
  return {
    major: Number(major),
    ids,
    extensions: files.split(" ").map((file) => file.replace(/\.control$/, "")),
  };
}

async function askVolume(docker: Docker, context: TaskContext, database: Database): Promise<DataFolder[]> {
  const mount = { ...volumeOf(context, database), readOnly: true };
  // Mounting a volume would create it.
  if (!(await unlessMissing(docker.getVolume(mount.volume).inspect()))) return [];
  const command = ["sh", "-c", readScript("cli/deploy/database/list-clusters.sh"), "list", mount.target];
  const task = { command, capabilities: ["DAC_OVERRIDE"], mounts: [mount] };
  const lines = (await runTaskOrFail(docker, context, task)).split("\n").filter(Boolean);
  return lines.map((line) => {
    const [name = "", major, uid = "", retired] = line.split(" ");
    return { name, major: Number(major), uid, isRetired: retired !== undefined };
  });
}

async function askServer(
  docker: Docker,
  context: TaskContext,
  database: Database,
): Promise<InstalledExtension[]> {
  const [server] = await serversOf(docker, context, database);
  if (!server) return [];
  // One that does not answer must still be replaceable.
  return runSql(docker.getContainer(server.Id), INSTALLED_EXTENSIONS, POSTGRES.database, 30_000).then(
    JSON.parse,
    () => [],
  );
}
