/** The database's part in a deploy's steps. */

import type Docker from "dockerode";
import { POSTGRES } from "../../../postgres/config.ts";
import { createExtensions, preloadsOf } from "../../../postgres/extensions.ts";
import { type Found, folderFor, foldersInUse, obstacles, warnings } from "../../../postgres/fit.ts";
import { dockerName } from "../../../stacks/names.ts";
import type { Database, StepInput } from "../../../stacks/steps.ts";
import { noticeNewCluster } from "../../backups/awaiting.ts";
import { stopContainer } from "../../host/engine/containers.ts";
import { runTaskOrFail, type TaskContext } from "../../host/engine/task.ts";
import { runSql } from "../../host/psql.ts";
import { SERVICE_LABEL } from "../../host/swarm/api.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import type { Deploy } from "../deploy.ts";
import { beforeFallback } from "../fallback.ts";
import { stopService } from "../retire.ts";
import { isUnchanged, look, serversOf, startFault, volumeOf } from "./look.ts";

const SLOW_MS = 600_000;

/** The folders are root's meanwhile and go last, so that a change that was cut short is made again, for any user. */
const HAND_OVER = `set -e; cd /volume; chown -h 0 */
[ "$1" = "$2" ] || mv "$1" "$2"
find . -depth -exec chown -h "$0" {} +`;

/** Before any server is removed: a refusal after that would leave it down. */
export async function checkDatabase(deploy: Deploy, input: StepInput<"preflight">): Promise<void> {
  const { database } = input;
  if (!database || (await isUnchanged(deploy.docker, input, database))) return;
  await deploy.pull(database.image);
  await checked(deploy.docker, input, database);
}

/** Before the server starts: images differ in their user's ID, and the data must be that user's. */
export async function readyDatabase(deploy: Deploy, input: StepInput<"prepare">): Promise<void> {
  const { docker, runtime } = deploy;
  const { database, lockId } = input;
  if (!database || (await isUnchanged(docker, input, database))) return;
  const { image, folders } = await checked(docker, input, database);
  const target = folderFor(database, image);
  if (folders.length === 0) await noticeNewCluster(runtime, input);
  const live = foldersInUse(folders, target)[0]?.name ?? target;
  const asRoot = (...words: string[]) =>
    runTaskOrFail(docker, input, {
      command: ["sh", "-c", ...words],
      capabilities: ["CHOWN", "DAC_OVERRIDE", "FOWNER"],
      mounts: [volumeOf(input, database)],
      timeoutMs: SLOW_MS,
      lockId,
    });
  if (live === target && folders.every(({ uid }) => image.ids.startsWith(`${uid}:`))) return;

  // A swarm updates its service in place, so the old server may still run.
  for (const { Id, Labels } of await serversOf(docker, input, database)) {
    const service = Labels[SERVICE_LABEL];
    if (service) await stopService(docker, input.owner, service);
    await stopContainer(docker.getContainer(Id));
  }
  log(`Giving the database's files to the user of ${database.image}, ${image.ids}`);
  const formerUid = folders.find(({ name }) => name === live)?.uid;
  const giveBack = () => asRoot(HAND_OVER, `${formerUid}:${formerUid}`, target, live);
  if (formerUid) beforeFallback(deploy, dockerName(input.owner, database.role), giveBack);
  await asRoot(HAND_OVER, image.ids, live, target);
}

/** Once the server is healthy. */
export async function addExtensions(docker: Docker, input: StepInput<"services">): Promise<void> {
  const { database } = input;
  if (!database?.extensions.length) return;
  const [server] = await serversOf(docker, input, database);
  if (!server) throw new Failure("Postgres stopped before its extensions were created. Deploy again.");
  const script = createExtensions(database.extensions);
  await runSql(docker.getContainer(server.Id), script, POSTGRES.database, SLOW_MS).catch(async (error) => {
    await checked(docker, input, database);
    throw new Failure(
      `Postgres refused one of postgres.extensions, and is still serving. Correct the list, or name another image.\n${reasonOf(error)}`,
    );
  });
  log(`The database has its extensions: ${database.extensions.join(", ")}`);
}

async function checked(docker: Docker, input: StepInput<"retire">, database: Database): Promise<Found> {
  const found = await look(docker, input, database);
  await refuseUnfitImage(docker, input, database, found);
  for (const warning of warnings(database, found)) log(`Warning: ${warning}`);
  return found;
}

export async function refuseUnfitImage(
  docker: Docker,
  context: TaskContext,
  database: Database,
  found: Found,
): Promise<void> {
  const reasons = [...obstacles(context.owner.id, database, found)];
  const fault = reasons.length === 0 && (await startFault(docker, context, database));
  if (fault) reasons.push(doesNotStart(database), fault);
  if (reasons.length > 0) throw new Failure([...reasons, "The database was left as it is."].join("\n"));
}

function doesNotStart({ image, extensions, tuning }: Database): string {
  const names = preloadsOf(extensions).join(" and ");
  if (!tuning)
    return `${image} does not start with ${names} loaded. Change postgres.image or postgres.extensions.`;
  return `${image} does not start with postgres.parameters${names && `, and ${names} loaded`}. Correct or remove what its log names:`;
}
