/**
 * For a backup to a folder, which must work with no agent deployed and on a swarm: a helper beside each container that
 * writes to a volume runs pause.sh for it. The engine's own pause would outlast a killed command.
 */
import type Docker from "dockerode";
import { PATHS } from "../../agent/config.ts";
import type { Owners } from "../../stacks/backups/contents.ts";
import { PIPE_NAME } from "../../stacks/backups/pause.ts";
import { isForeign, isRelease } from "../../stacks/components/index.ts";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import { listContainers } from "../host/engine/containers.ts";
import { CONFINED, engineMount, taskName } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";
import { heartbeat, SILENCE_SECONDS } from "../host/lock/heartbeat.ts";

/** Runs pause.sh until the command's heartbeat stops. Its arguments are that script and its own. */
const WHILE_WANTED = `mkfifo "$2"; sh -c "$0" pause "$@" &
while read -r -t ${SILENCE_SECONDS} _; do :; done; kill $!; wait`;

/** `act` gets the helpers' IDs. Their volumes have the pipes, where the agent looks for them. */
export async function withPausers<T>(
  host: Host,
  owners: Owners,
  act: (ids: string[]) => Promise<T>,
): Promise<T> {
  const writers = await listContainers(
    host.runtime.docker,
    host.owner,
    (role) => isRelease(role) || isForeign(role),
  );
  const started = owners.flatMap((owner) => {
    const volumes = owner.files.map(({ key }) => dockerName(host.owner, key));
    return writers
      .filter(
        ({ State, Mounts }) => State === "running" && Mounts.some(({ Name = "" }) => volumes.includes(Name)),
      )
      .map(({ Id }) => startPauser(host, Id, owner));
  });
  // Without its helper a container is not paused, and the agent fails the backup if its files then change.
  const pausers = (await Promise.allSettled(started)).flatMap((each) =>
    each.status === "fulfilled" ? each.value : [],
  );
  try {
    return await act(pausers.map(({ id }) => id));
  } finally {
    await Promise.all(pausers.map(({ stop }) => stop()));
  }
}

async function startPauser(host: Host, target: string, { name, pauseSeconds }: Owners[number]) {
  const folder = `${PATHS.pipes}/${name}/${target}`;
  const script = readScript("stacks/backups/pause.sh");
  const helper: Docker.Container = await host.runtime.docker.createContainer({
    name: taskName(host),
    Image: host.toolsImage,
    Entrypoint: [
      "sh",
      "-c",
      WHILE_WANTED,
      script,
      "/bin/busybox",
      `${folder}/${PIPE_NAME}`,
      String(pauseSeconds),
      target,
    ],
    Labels: taskLabels(host.owner),
    Healthcheck: { Test: ["NONE"] },
    OpenStdin: true,
    StdinOnce: true,
    HostConfig: {
      ...CONFINED,
      // A swarm's server is process 1, which only a signal from outside its namespace can stop.
      PidMode: host.swarm ? "host" : `container:${target}`,
      CapAdd: ["KILL"],
      NetworkMode: "none",
      ReadonlyRootfs: true,
      AutoRemove: true,
      Mounts: [engineMount({ volume: "", target: folder })],
    },
  });
  const beats = heartbeat();
  try {
    beats
      .pipe(await helper.attach({ hijack: true, stream: true, stdin: true, stdout: true }))
      .on("error", () => {});
    await helper.start();
  } catch (error) {
    beats.end();
    await helper.remove({ v: true }).catch(() => {});
    throw error;
  }
  return {
    id: helper.id,
    // Never by force: it alone continues a container that it has paused.
    async stop() {
      const gone = helper.wait({ condition: "removed" }).catch(() => {});
      beats.end();
      await gone;
    },
  };
}
