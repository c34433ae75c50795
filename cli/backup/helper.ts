/** The container in which a restore works on Valkey's volume. */

import type Docker from "dockerode";
import { valkeyKind } from "../../stacks/components/valkey.ts";
import { dockerName } from "../../stacks/names.ts";
import { VALKEY } from "../../valkey/config.ts";
import { startTask } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";

const NAME = "restore";

/** It ends with the lock, and the engine then removes it. */
export async function startHelper(
  { docker, environment }: Host,
  valkey: Docker.Container,
  lockId: string,
): Promise<Docker.Container> {
  const { Image, HostConfig } = await valkey.inspect();
  // A restore that was killed before its helper started leaves it behind.
  await removeHelper(docker.getContainer(dockerName(environment, NAME)));
  return startTask(
    docker,
    { owner: environment, toolsImage: Image },
    {
      name: NAME,
      lockId,
      removesItself: true,
      entrypoint: ["sh", "-c"],
      command: ["while :; do sleep 3600; done"],
      user: VALKEY.user,
      mounts: [{ volume: dockerName(environment, valkeyKind.role), target: VALKEY.dataDirectory }],
      tmpfs: { "/tmp": "mode=1777" },
      memoryMb: (HostConfig.Memory ?? 0) / 2 ** 20,
    },
  );
}

export async function removeHelper(helper: Docker.Container): Promise<void> {
  await helper.remove({ force: true, v: true }).catch(() => {});
}
