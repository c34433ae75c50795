/** The container in which a restore works on Valkey's volume. Its fixed name keeps a second restore out. */
import { PassThrough } from "node:stream";
import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import { VALKEY } from "../../valkey/config.ts";
import { unlessMissing } from "../engine/connect.ts";
import { exec } from "../engine/exec.ts";
import { exitCode, startTask, type Task } from "../engine/task.ts";
import { Failure } from "../failure.ts";
import type { Host } from "../host.ts";
import { holderOf } from "./running.ts";

const NAME = "restore";
/** Long enough for the helper of a killed restore to notice. */
const RELEASE_MS = 3000;

export async function withHelper<T>(host: Host, work: (helper: Docker.Container) => Promise<T>): Promise<T> {
  const { docker, environment } = host;
  const onVolume = environment.valkey === "external" ? {} : await likeValkey(host);
  await removeAbandoned(docker, dockerName(environment, NAME));
  const helper = await startTask(
    docker,
    { owner: environment, toolsImage: environment.toolsImage },
    {
      name: NAME,
      entrypoint: ["sh", "-c"],
      command: ["until [ -e /tmp/released ]; do sleep 1; done"],
      tmpfs: { "/tmp": "mode=1777" },
      ...onVolume,
    },
  );
  // The engine closes this input when the connection goes, however this process ends.
  exec(helper, ["sh", "-c", "cat; touch /tmp/released"], {
    stdin: new PassThrough(),
    timeoutMs: Infinity,
  }).catch(() => {});
  try {
    return await work(helper);
  } finally {
    await helper.remove({ force: true, v: true }).catch(() => {});
  }
}

async function likeValkey(host: Host): Promise<Partial<Task>> {
  const { Image, HostConfig } = await (await holderOf(host, "valkey", { mayBeDown: true })).inspect();
  return {
    image: Image,
    user: VALKEY.user,
    mounts: [{ volume: dockerName(host.environment, "valkey"), target: VALKEY.dataDirectory }],
    memoryMb: (HostConfig.Memory ?? 0) / 2 ** 20,
  };
}

async function removeAbandoned(docker: Docker, name: string): Promise<void> {
  const earlier = docker.getContainer(name);
  if (!(await unlessMissing(earlier.inspect()))) return;
  if ((await exitCode(earlier, RELEASE_MS)) === undefined)
    throw new Failure(
      `Another restore is under way. Wait for it. If there is none, run "docker rm -f ${name}" on the host.`,
    );
  await earlier.remove({ v: true });
}
