/** What an upgrade finds out while the site still serves. It changes nothing that is live. */

import { POSTGRES } from "../../../postgres/config.ts";
import { folderFor, foldersInUse } from "../../../postgres/fit.ts";
import { componentsOf } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import type { Database } from "../../../stacks/steps.ts";
import { runningHolder, unitHolding } from "../../backups/holders.ts";
import type { Job } from "../../backups/restore/job.ts";
import type { PostgresVersion, Slot } from "../../backups/restore/records.ts";
import { checkRoom } from "../../backups/restore/room.ts";
import { storeSlot } from "../../backups/restore/store.ts";
import { look } from "../../deploy/database/look.ts";
import { refuseUnfitImage } from "../../deploy/database/steps.ts";
import type { Deploy } from "../../deploy/deploy.ts";
import { runSql } from "../../host/psql.ts";
import { Failure } from "../../terminal/failure.ts";
import { LOADED } from "./copy.ts";

/** The new cluster, and beside it the dump of one database. */
const ROOM_NEEDED = "SELECT ceil(sum(size) + max(size) / 2) FROM pg_database, pg_database_size(oid) size";

export function postgresOf({ id, postgres }: Environment): Extract<Environment["postgres"], object> {
  if (typeof postgres === "object") return postgres;
  throw new Failure(
    `${id} has ${postgres ? "an external" : "no"} Postgres, so firsthop has none to upgrade.`,
  );
}

function versionOf(environment: Environment, major: number): PostgresVersion {
  const { image, extensions, parameters } = postgresOf(environment);
  return { major, settings: { image, extensions, parameters } };
}

/** Pulls the image that is to be deployed, and asks it, the volume and the server. */
export async function survey(deploy: Deploy) {
  const database = componentsOf(deploy.environment).find((each) => each.database)?.database as Database;
  await deploy.pull(database.image);
  const found = await look(deploy.docker, deploy.host, database);
  const [live] = foldersInUse(found.folders);
  if (!live)
    throw new Failure(
      `The volume of Postgres holds no data. Run "firsthop deploy ${deploy.environment.id}".`,
    );
  return { database, found, live };
}

/** Refuses an image that is no upgrade or does not fit, and a disk with no room. */
export async function checkUpgrade(
  job: Job,
  deploy: Deploy,
): Promise<{ from: PostgresVersion; to: PostgresVersion; slot: Slot }> {
  const { host, environment, docker } = deploy;
  const { id } = environment;
  const { database, found, live } = await survey(deploy);
  const { major } = found.image;
  const both = `${database.image} is Postgres ${major}, and the data of ${id} is of ${live.major}`;
  if (major === live.major) throw new Failure(`${both}. That takes no upgrade: run "firsthop deploy ${id}".`);
  if (major < live.major)
    throw new Failure(
      `${both}. Data moves only to a later version. "firsthop db upgrade ${id} --undo" takes an upgrade back.`,
    );
  const folder = folderFor(database, found.image);
  if (found.folders.some((each) => each !== live && each.name === folder))
    throw new Failure(
      `An earlier upgrade by hand left data in the folder that ${database.image} needs. Delete it with "firsthop exec ${id} postgres -- rm -r ${POSTGRES.volumeDirectory}/${folder}", and run this again.`,
    );
  await refuseUnfitImage(docker, host, database, { ...found, folders: [] });

  const server = await runningHolder(host, "postgres");
  const before = deploy.before?.environment ?? environment;
  if (!server)
    throw new Failure(
      `Postgres is not running, so its data cannot be copied. Deploy ${id} with ${postgresOf(before).image} first.`,
    );
  await checkRoom(job, { bytes: Number(await runSql(server, ROOM_NEEDED, "postgres")), inodes: 0 });

  const slot = storeSlot(job, "postgres", await unitHolding(host, "postgres"), {
    live: live.name,
    loaded: LOADED,
  });
  return {
    from: versionOf(before, live.major),
    to: versionOf(environment, major),
    slot: { ...slot, destination: { ...slot.live, path: folder } },
  };
}
