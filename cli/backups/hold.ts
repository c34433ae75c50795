/** Keeps scheduled backups away while the data changes under them. */
import type Docker from "dockerode";
import { STATE } from "../../agent/backups/state.ts";
import { STATE_MOUNT } from "../../stacks/backups/agent.ts";
import { dockerName } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { ensureImage } from "../host/engine/images.ts";
import { type TaskContext, withTask } from "../host/engine/task.ts";

const HOLD = `[ -p ${STATE.hold} ] || mkfifo ${STATE.hold}; exec 9<>${STATE.hold}; while :; do sleep 3600; done`;

/** Runs a script beside the backups' state, and returns its output. With no scheduled backups, it does nothing. */
export type OnState = (script: string, ...args: string[]) => Promise<string>;

/** A backup that is being taken stops, and starts again afterwards. The hold ends with the lock. */
export async function whileBackupsWait<T>(
  docker: Docker,
  context: TaskContext & { readonly lockId: string },
  act: (onState: OnState) => Promise<T>,
): Promise<T> {
  const volume = dockerName(context.owner, STATE_MOUNT.volume);
  if (!(await unlessMissing(docker.getVolume(volume).inspect()))) return act(async () => "");
  await ensureImage(docker, context.toolsImage);
  const task = { command: [HOLD], mounts: [{ ...STATE_MOUNT, volume }], lockId: context.lockId };
  return withTask(docker, context, task, async (holder) => {
    const onState: OnState = (script, ...args) =>
      execOrFail(holder, ["sh", "-c", script, "sh", ...args], { timeoutMs: 120_000 });
    await onState(readScript("cli/backups/until-clear.sh"), STATE.hold, STATE.reading);
    return act(onState);
  });
}
