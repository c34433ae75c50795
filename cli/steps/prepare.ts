import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import { SETTLED_VOLUME, type StepInput } from "../../stacks/steps.ts";
import { EDGE } from "../../traefik/layout.ts";
import { addressWarning } from "../engine/client-addresses.ts";
import { unlessMissing } from "../engine/connect.ts";
import { listContainers, nameOf, ownedBy, removeContainer, roleOf } from "../engine/containers.ts";
import { readRoutesFile } from "../engine/edge.ts";
import { runTaskOrFail } from "../engine/task.ts";
import { Failure } from "../failure.ts";
import { preflight } from "./preflight.ts";
import { strays } from "./strays.ts";

type Input = StepInput<"prepare">;

export async function prepare(docker: Docker, input: Input): Promise<void> {
  await clearStrays(docker, input);
  const warning = input.isPublic ? await addressWarning(docker) : undefined;
  if (warning) console.log(`Warning: ${warning}`);
  await Promise.all([preflight(docker, input), readyVolumes(docker, input)]);
  await unlessMissing(docker.getVolume(dockerName(input.owner, SETTLED_VOLUME)).remove());
}

/** Services and networks have fixed names, so one that a killed deploy left would block its successor. */
async function clearStrays(docker: Docker, { owner }: Input): Promise<void> {
  const containers = await listContainers(docker, owner, "edge", "valkey", "postgres", "app", "worker");
  const networks = await docker.listNetworks({ filters: ownedBy(owner) });
  const unknown = new Set((await strays<{ Id: string }>([...containers, ...networks])).map(({ Id }) => Id));

  const stateKnowsNothing = unknown.size === containers.length + networks.length;
  const edge = containers.find((container) => roleOf(container) === "edge" && container.State === "running");
  if (stateKnowsNothing && edge && (await readRoutesFile(docker.getContainer(edge.Id)))) {
    throw new Failure(
      `${owner.name} is already serving on this engine, and this state does not know it. Deploy with the state that made it, or give this environment another name. If that state is lost, run "docker stop ${nameOf(edge)}" on the host and deploy again; the data is kept.`,
    );
  }

  const strayNetworks = networks.filter(({ Id }) => unknown.has(Id));
  // A stray release may be serving; the switch removes it once it is not.
  const isInTheWay = (container: Docker.ContainerInfo) =>
    !["app", "worker"].includes(roleOf(container)) ||
    strayNetworks.some(({ Name }) => Name in container.NetworkSettings.Networks);
  for (const container of containers.filter((each) => unknown.has(each.Id) && isInTheWay(each))) {
    console.log(`Removing ${nameOf(container)}, left by an interrupted deploy`);
    await removeContainer(docker.getContainer(container.Id));
  }
  for (const { Id, Name } of strayNetworks) {
    await docker
      .getNetwork(Id)
      .remove()
      .catch((error: Error) => {
        throw new Failure(
          `The network ${Name} is not the one in the state, and cannot be removed (${error.message.trim()}). Disconnect its containers, and deploy again.`,
        );
      });
  }
}

/** New volumes belong to root. Traefik needs its own, and the app a program to check its health with. */
async function readyVolumes(docker: Docker, input: Input): Promise<void> {
  const edgeVolumes = {
    routes: EDGE.routesDirectory,
    ...(input.acme && { certificates: EDGE.certificatesDirectory }),
  };
  const script = `set -e
cp /bin/busybox /tools/draft && mv -f /tools/draft /tools/busybox
[ -z "$AUTHORITY" ] || printf '%s\\n' "$AUTHORITY" >${EDGE.acmeAuthorityFile}
chown -R ${EDGE.user} "$@"`;
  await runTaskOrFail(docker, input, {
    command: ["sh", "-c", script, "prepare", ...Object.values(edgeVolumes)],
    env: { AUTHORITY: input.acme?.authority ?? "" },
    capabilities: ["CHOWN", "DAC_OVERRIDE"],
    mounts: Object.entries({ ...edgeVolumes, tools: "/tools" }).map(([key, target]) => ({
      volume: dockerName(input.owner, key),
      target,
    })),
  });
}
