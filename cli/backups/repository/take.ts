/** Has the scheduled backups' container take one now. */
import { STATE } from "../../../stacks/backups/state.ts";
import { BUSYBOX } from "../../../stacks/steps.ts";
import { notScheduled, readBackups } from "../../host/backups/records.ts";
import { execOrFail } from "../../host/engine/exec.ts";
import type { Host } from "../../host/host.ts";
import { requestRun } from "../../schedules/request.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import { refuseHalfRestored } from "../restore/records.ts";
import { type BackupStatus, backupStatus, whyItFailed } from "../status.ts";

export async function backUpNow(host: Host, startsOver = false): Promise<BackupStatus> {
  await refuseHalfRestored(host.runtime.docker, host);
  const found = await readBackups(host);
  if (!found) throw notScheduled(host);
  const { scheduler, records } = found;
  if (!scheduler.isRunning)
    throw new Failure(
      `${scheduler.unit} is not running. Run "firsthop drift ${host.environment.id} --repair".`,
    );
  if (startsOver) await execOrFail(scheduler.container, [BUSYBOX, "touch", STATE.accepted]);

  const result = await requestRun(host, scheduler, records.now, (line) => console.error(printable(line)));
  if (result.outcome !== "succeeded")
    throw new Failure(`The backup failed. ${whyItFailed(result, "The line above says why.")}`);
  return backupStatus((await readBackups(host))?.records ?? records);
}
