/** Puts the agent's bundle, and the programs that it runs, into a volume. */
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { BUNDLE, PATHS } from "../../agent/config.ts";
import { PIPE_NAME } from "../../stacks/backups/pause.ts";
import { PROGRAMS_MOUNT, readBundle } from "../../stacks/components/agent.ts";
import { dockerName } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import type { ProgramSource, StepInput } from "../../stacks/steps.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { runTask, type TaskContext, withTask } from "../host/engine/task.ts";
import { Failure } from "../terminal/failure.ts";

/** `holder` is a running container that has the volume at `PATHS.programs`. */
export async function installAgent(
  docker: Docker,
  context: TaskContext,
  holder: Docker.Container,
  sources: readonly ProgramSource[],
): Promise<void> {
  const volume = (await holder.inspect()).Mounts.find(({ Destination }) => Destination === PATHS.programs)
    ?.Name as string;
  const copy = async ({ image, names }: ProgramSource) => {
    const task = {
      image,
      user: "0:0",
      entrypoint: ["sh", "-c", readScript("cli/backups/copy-programs.sh"), "copy"],
      command: [PATHS.programs, ...names],
      mounts: [{ volume, target: PATHS.programs }],
    };
    const { code, output } = await runTask(docker, context, task, (container) =>
      container.remove({ force: true, v: true }),
    );
    if (code !== 0)
      throw new Failure(`Backups need ${names.join(" and ")} from the image ${image}. ${output}`);
  };
  const write = ["sh", "-ec", 'cat >"$0.draft"; mv "$0.draft" "$0"', BUNDLE];
  await Promise.all([
    execOrFail(holder, write, { stdin: Readable.from([readBundle()]) }),
    ...sources.map(copy),
  ]);
}

/** A deploy's part. The pipes are made before any container that waits to read one. */
export async function readyAgent(docker: Docker, input: StepInput<"prepare">): Promise<void> {
  const { agent, owner, lockId } = input;
  if (!agent) return;
  const pipes = agent.pipes.map((key) => ({
    volume: dockerName(owner, key),
    target: `${PATHS.pipes}/${key}`,
  }));
  const mounts = [{ ...PROGRAMS_MOUNT, volume: dockerName(owner, PROGRAMS_MOUNT.volume) }, ...pipes];
  await withTask(docker, input, { mounts, lockId }, async (holder) => {
    const makePipes = 'for pipe; do [ -p "$pipe" ] || mkfifo -m 644 "$pipe"; done';
    await execOrFail(holder, [
      "sh",
      "-ec",
      makePipes,
      "sh",
      ...pipes.map(({ target }) => `${target}/${PIPE_NAME}`),
    ]);
    await installAgent(docker, input, holder, agent.programs);
  });
}
