/** Keeps a deploy from filling the disk that the stores write to. */

import { describeRoom, MAKE_ROOM, SPARE } from "../../agent/health/host.ts";
import { size } from "../../agent/text.ts";
import { isKept, readRecords, removeRecord } from "../backups/restore/records.ts";
import { diskUnder } from "../host/engine/disk.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";

const SPARE_VARIABLE = "FIRSTHOP_SPARE_MB";

export interface Need {
  readonly bytes: number;
  /** As in "120 MB to unpack the image". */
  readonly purpose: string;
}

/** A rollback and a repair put back what ran before, often because the disk is full, so they keep no margin. */
export async function checkRoom(deploy: Deploy, need?: Need): Promise<void> {
  const { docker, environment: owner, lockId } = deploy;
  if (deploy.isRollback || deploy.isRepair) return;
  const spare = spareBytes(deploy.variables[SPARE_VARIABLE]?.trim());
  const disk = await diskUnder(docker.getContainer(lockId));
  const needed = spare + (need?.bytes ?? 0);
  const lacksFiles = spare > 0 && (disk.freeFiles ?? Infinity) < SPARE.files;
  if (disk.freeBytes >= needed && !lacksFiles) return;
  const oldest = (await readRecords(docker, owner)).findLast(isKept);
  if (oldest) {
    log(`Deleting the data that a restore replaced at ${oldest.at}, since the disk needs the room`);
    await removeRecord(docker, owner, oldest);
    return checkRoom(deploy, need);
  }
  const shares = need?.bytes ? `: ${size(need.bytes)} ${need.purpose}, and ${size(spare)}` : "";
  const lack = lacksFiles
    ? `has room for ${disk.freeFiles} more files (inodes), and a deploy needs ${SPARE.files}`
    : `has ${describeRoom(disk)}, and this deploy needs ${size(needed)}${shares} to spare for the stores`;
  throw new Failure(
    [
      `The host's disk ${lack}. No release was started.`,
      `${MAKE_ROOM} Or enlarge the disk, or set ${SPARE_VARIABLE}=0 for one deploy to go without the margin.`,
    ].join("\n"),
  );
}

function spareBytes(given: string | undefined): number {
  if (!given) return SPARE.bytes;
  if (/^\d+$/.test(given)) return Number(given) * 1e6;
  throw new Failure(
    `${SPARE_VARIABLE} is ${JSON.stringify(given)}, which is not a whole number of megabytes. Write it like 200, or unset it.`,
  );
}
