import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import { kindOf } from "../../stacks/components/index.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { isFinishing, nameOf, roleOf } from "../host/engine/containers.ts";
import { envList, exec } from "../host/engine/exec.ts";
import type { Host } from "../host/host.ts";
import { locate } from "../host/locate.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";
import type { OutputOptions } from "../terminal/report.ts";

/** Runs a command in the first running container of a role, and gives its exit code. */
export async function runInside(
  host: Host,
  target: string,
  words: readonly string[],
  { json }: OutputOptions,
): Promise<number> {
  const { found: candidates } = await locate(host, target);
  const running = candidates.filter(({ State }) => State === "running");
  const chosen = running.find((each) => !isFinishing(each)) ?? running[0];
  if (!chosen) {
    const states = candidates.map((each) => `${nameOf(each)} is ${each.State}`).join(", ");
    throw new Failure(`${states}. "firsthop logs ${host.environment.id} ${target}" may say why.`);
  }
  const container = host.docker.getContainer(chosen.Id);
  // An app's image need not have a shell.
  const { command, env = {} } = kindOf(roleOf(chosen))?.console?.(words) ?? {
    command: words.length > 0 ? words : [BUSYBOX, "sh"],
  };
  const { stdin, stdout, stderr } = process;
  if (!json && stdin.isTTY && stdout.isTTY) return inTerminal(container, command, env);

  const outcome = await exec(container, command, {
    env,
    stdin,
    timeoutMs: Infinity,
    ...(!json && { stdout, stderr }),
  });
  if (json) console.log(JSON.stringify({ container: nameOf(chosen), ...outcome }, null, 2));
  return outcome.code;
}

async function inTerminal(
  container: Docker.Container,
  command: readonly string[],
  env: Record<string, string>,
): Promise<number> {
  const { stdin, stdout } = process;
  const execution = await container.exec({
    Cmd: [...command],
    Env: envList({ ...env, TERM: process.env.TERM ?? "xterm" }),
    Tty: true,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
  });
  const stream = await execution.start({ hijack: true, stdin: true, Tty: true });
  // It fails if the command has already ended.
  const resize = () => execution.resize({ h: stdout.rows, w: stdout.columns }).catch(() => {});
  stdout.on("resize", resize);
  void resize();
  stdin.setRawMode(true).pipe(stream);
  try {
    await pipeline(stream, stdout, { end: false });
  } finally {
    stdin.unpipe(stream).setRawMode(false);
  }
  await poll(5000, async () => !(await execution.inspect()).Running);
  return (await execution.inspect()).ExitCode ?? 1;
}
