/** Copies a volume while it is written to. */
import {
  AT_ONE_GO,
  BATCH,
  DISTURBED,
  IN_BATCHES,
  KEEPS_OWNERS,
  SCRATCH,
} from "../../../stacks/backups/volume-scripts.ts";
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { reasonOf } from "../../terminal/failure.ts";
import type { Save } from "../folder.ts";
import type { Digest } from "../manifest.ts";
import { download } from "../transfer.ts";
import { mountOf, withHelper } from "./helpers.ts";
import type { Volume } from "./scope.ts";

export function copyLive(host: Host, lock: Lock, volume: Volume, save: Save): Promise<Digest> {
  const mounts = [
    { ...mountOf(host, volume, "/volume"), readOnly: true },
    { volume: "", target: SCRATCH },
  ];
  return withHelper(
    host,
    lock,
    { mounts, capabilities: KEEPS_OWNERS, env: { VOLUME: "/volume" } },
    (helper) =>
      download(helper, ["sh", "-c", AT_ONE_GO], save).catch((error) => {
        if (!reasonOf(error).includes(DISTURBED)) throw error;
        console.error(
          `A file in ${volume.setting} changed under the copy. Starting again, a few files at a time.`,
        );
        return download(helper, ["sh", "-c", IN_BATCHES, BATCH], save);
      }),
  );
}
