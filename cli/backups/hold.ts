/** Keeps scheduled backups away while the data changes under them. */
import type Docker from "dockerode";
import { STATE, STATE_MOUNT } from "../../stacks/backups/state.ts";
import { dockerName } from "../../stacks/names.ts";
import { IS_HELD } from "../../stacks/schedules/scheduler.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { ensureImage } from "../host/engine/images.ts";
import { type TaskContext, withTask } from "../host/engine/task.ts";

const HOLD = `[ -p ${STATE.hold} ] || mkfifo ${STATE.hold}; exec 9<>${STATE.hold}; while :; do sleep 3600; done`;

/** A backup ends within seconds of the hold. One that is frozen must not stop a deploy. */
const UNTIL_CLEAR = `${IS_HELD}
for try in $(seq 300); do
  [ -p ${STATE.hold} ] && is_held ${STATE.hold} && ! { [ -p ${STATE.reading} ] && is_held ${STATE.reading}; } && break
  sleep 0.1
done`;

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
    await onState(UNTIL_CLEAR);
    return act(onState);
  });
}
