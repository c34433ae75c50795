/** Keeps a deploy from filling the disk that the stores write to. */

import type Docker from "dockerode";
import type { Owner } from "../../stacks/names.ts";
import { isKept, readRecords, removeRecord } from "../backups/restore/records.ts";
import { describeRoom, diskUnder, MAKE_ROOM, SPARE } from "../host/engine/disk.ts";
import { ROLLBACK_VARIABLE } from "../host/history/read.ts";
import { workUnder } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";
import { size } from "../terminal/text.ts";

const SPARE_VARIABLE = "FIRSTHOP_SPARE_MB";

export interface Deploy {
  readonly owner: Owner;
  readonly lockId: string;
}

export interface Need {
  readonly bytes: number;
  /** As in "120 MB to unpack the image". */
  readonly purpose: string;
}

export async function checkRoom(docker: Docker, deploy: Deploy, need?: Need): Promise<void> {
  const fault = await roomFault(docker, deploy, need);
  if (fault) throw new Failure(fault);
}

/** A rollback and a repair put back what ran before, often because the disk is full, so they keep no margin. */
export async function roomFault(docker: Docker, deploy: Deploy, need?: Need): Promise<string | undefined> {
  const { owner, lockId } = deploy;
  if (process.env[ROLLBACK_VARIABLE] === "1") return undefined;
  const spare = spareBytes();
  const disk = await diskUnder(docker.getContainer(lockId));
  const needed = spare + (need?.bytes ?? 0);
  const lacksFiles = spare > 0 && (disk.freeFiles ?? Infinity) < SPARE.files;
  if ((disk.freeBytes >= needed && !lacksFiles) || (await workUnder(docker, lockId)) === "repair") {
    return undefined;
  }
  const oldest = (await readRecords(docker, owner)).findLast(isKept);
  if (oldest) {
    console.log(`Deleting the data that a restore replaced at ${oldest.at}, since the disk needs the room`);
    await removeRecord(docker, owner, oldest);
    return roomFault(docker, deploy, need);
  }
  const shares = need?.bytes ? `: ${size(need.bytes)} ${need.purpose}, and ${size(spare)}` : "";
  const lack = lacksFiles
    ? `has room for ${disk.freeFiles} more files (inodes), and a deploy needs ${SPARE.files}`
    : `has ${describeRoom(disk)}, and this deploy needs ${size(needed)}${shares} to spare for the stores`;
  return [
    `The host's disk ${lack}. No release was started.`,
    `${MAKE_ROOM} Or enlarge the disk, or set ${SPARE_VARIABLE}=0 for one deploy to go without the margin.`,
  ].join("\n");
}

function spareBytes(): number {
  const given = process.env[SPARE_VARIABLE]?.trim();
  if (!given) return SPARE.bytes;
  if (/^\d+$/.test(given)) return Number(given) * 1e6;
  throw new Failure(
    `${SPARE_VARIABLE} is ${JSON.stringify(given)}, which is not a whole number of megabytes. Write it like 200, or unset it.`,
  );
}
