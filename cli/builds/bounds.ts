/** Keeps a build on the host from taking the CPU and the memory that the site needs. */
import { randomBytes } from "node:crypto";
import type Docker from "dockerode";
import { taskLabels } from "../../stacks/components/task.ts";
import { readScript } from "../../stacks/scripts.ts";
import { readLog } from "../host/engine/containers.ts";
import { CONFINED, type TaskContext, taskName } from "../host/engine/task.ts";
import { imageWithShell } from "../host/lock/lock.ts";
import { reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

/** Left for what serves to grow into while a step runs. */
export const SPARE_MB = 128;

export interface Bounds {
  /** For `docker build`. */
  readonly flags: readonly string[];
  /** Returns the memory limit of the last step, in MB, if one was set. */
  end(): Promise<number | undefined>;
}

/** It starts beside the build, which takes about as long to reach its first step. */
export function boundBuild(
  docker: Docker,
  context: TaskContext & { readonly lockId: string },
  memoryMb: number | undefined,
): Bounds {
  // BuildKit's cache goes by an added host's name, and not by its address. Nothing is routed to 240.0.0.0/4.
  const mark = [240, ...[...randomBytes(3)].map((byte) => 100 + (byte % 150))].join(".");
  const started = startGuard(docker, context, mark, memoryMb).catch((error) => warn(reasonOf(error).trim()));
  return {
    flags: [`--add-host=firsthop-build.invalid:${mark}`],
    async end() {
      const guard = await started;
      if (!guard) return undefined;
      const limits = (await readLog(guard, { tail: 100 }).catch(() => "")).split("\n");
      await guard.remove({ force: true }).catch(() => {});
      if (limits.includes("unbounded")) warn("its steps have no memory cgroup");
      return Number(limits.at(-1)) || undefined;
    },
  };
}

function warn(cause: string): undefined {
  log(`Warning: this engine does not let the build be bounded (${cause}). With app.send it runs elsewhere.`);
}

async function startGuard(
  docker: Docker,
  context: TaskContext & { readonly lockId: string },
  mark: string,
  memoryMb = 0,
): Promise<Docker.Container> {
  const [image, lock] = await Promise.all([
    imageWithShell(docker, context),
    docker.getContainer(context.lockId).inspect(),
  ]);
  const guard = await docker.createContainer({
    name: taskName(context),
    Image: image,
    Entrypoint: ["sh", "-c", readScript("cli/builds/bound.sh"), "sh"],
    Cmd: [mark, lock.State.Pid, memoryMb, SPARE_MB].map(String),
    User: "0",
    Labels: taskLabels(context.owner),
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      ...CONFINED,
      SecurityOpt: [...CONFINED.SecurityOpt, "label=disable"],
      // To read a step's /etc/hosts, raise its score, and end it, whichever user it runs as.
      CapAdd: ["SYS_PTRACE", "DAC_OVERRIDE", "KILL"],
      PidMode: "host",
      UsernsMode: "host",
      ...{ CgroupnsMode: "host" },
      Mounts: [{ Type: "bind", Source: "/sys/fs/cgroup", Target: "/cgroup" }],
      NetworkMode: "none",
      ReadonlyRootfs: true,
      AutoRemove: true,
      LogConfig: { Type: "json-file", Config: {} },
    },
  });
  await guard.start();
  return guard;
}
