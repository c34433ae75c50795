import type Docker from "dockerode";
import { isEdge, isRelease } from "../../stacks/components/index.ts";
import { taskLabels } from "../../stacks/components/task.ts";
import { dockerName } from "../../stacks/names.ts";
import { SETTLED_VOLUME, type StepInput } from "../../stacks/steps.ts";
import { EDGE } from "../../traefik/layout.ts";
import { noticeNewHost } from "../backups/awaiting.ts";
import { readyAgent } from "../backups/install.ts";
import { releaseDroppedStores } from "../backups/restore/records.ts";
import { addressWarning } from "../host/engine/client-addresses.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import { ensureImage } from "../host/engine/images.ts";
import { removeLeftTasks, runTaskOrFail } from "../host/engine/task.ts";
import type { Runtime, Unit } from "../host/runtimes/runtime.ts";
import { checkWelcome } from "../host/sites/welcome.ts";
import { Failure } from "../terminal/failure.ts";
import { admit } from "./admission.ts";
import { addExtensions, readyDatabase } from "./database/steps.ts";
import { isOn, takeStock } from "./lost-networks.ts";
import { checkNeeds } from "./preflight.ts";
import { offerSubnets, withdrawSubnets } from "./reservation.ts";
import { refuseUnlistedVolumes, settleForeign } from "./volumes.ts";

type Input = StepInput<"prepare">;

export async function prepare(runtime: Runtime, input: Input): Promise<void> {
  const { docker } = runtime;
  if (input.owner.join) await checkWelcome(docker, input);
  await admit(docker, input);
  await refuseUnlistedVolumes(docker, input);
  await Promise.all([clearStrays(runtime, input), removeLeftTasks(docker, input)]);
  await releaseDroppedStores(docker, input.owner, input.stores);
  const warning = input.isPublic ? await addressWarning(docker) : undefined;
  if (warning) console.log(`Warning: ${warning}`);
  const engines = new Set([docker, ...(await runtime.edgeEngines())]);
  await Promise.all([
    offerSubnets(docker, input).then(() => checkNeeds(runtime, input)),
    readyAgent(docker, input),
    ...[...engines].map((engine) => readyVolumes(engine, input)),
  ]).catch(async (error) => {
    await withdrawSubnets(docker, input.owner);
    throw error;
  });
  await readyDatabase(runtime, input);
  await settleForeign(docker, input);
  await runtime.place();
  await unlessMissing(docker.getVolume(dockerName(input.owner, SETTLED_VOLUME)).remove());
}

/** Services and networks have fixed names, so one that a killed deploy left would block its successor. */
async function clearStrays(runtime: Runtime, { owner }: Input): Promise<void> {
  const { docker } = runtime;
  const { units, networks, unknown } = await takeStock(runtime, owner);

  const stateKnowsNothing = unknown.size === units.length + networks.length;
  const [edge] =
    stateKnowsNothing && units.length > 0 ? await runningEdges(await runtime.edgeEngines(), owner) : [];
  const routes = edge ? await readRoutesFile(edge, owner) : "";
  // What must stop for the environment not to be serving. A guest has no edge of its own.
  const isWayIn = ({ name, role, addresses }: Unit) =>
    owner.join ? routes.includes(name) && addresses.length > 0 : isEdge(role);
  const waysIn = routes ? units.filter(isWayIn).map(({ name }) => name) : [];
  if (waysIn.length > 0) {
    throw new Failure(
      `${owner.name} is already serving on this engine, and this state does not know it. Deploy with the state that made it, or give this environment another name. If that state is lost, run "${runtime.stopCommand} ${waysIn.join(" ")}" on the host and deploy again; the data is kept.`,
    );
  }

  const strayNetworks = networks.filter(({ Id }) => unknown.has(Id));
  // A stray release may be serving; the switch removes it once it is not.
  const isInTheWay = (unit: Unit) =>
    !isRelease(unit.role) || strayNetworks.some((network) => isOn(unit, network));
  for (const { name } of units.filter((each) => unknown.has(each.Id) && isInTheWay(each))) {
    console.log(`Removing ${name}, left by an interrupted deploy`);
    await runtime.remove(name);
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
  await ensureImage(docker, input.toolsImage);
  const edgeVolumes = {
    ...(!input.owner.join && { routes: EDGE.routesDirectory }),
    ...(input.acme && { certificates: EDGE.certificatesDirectory }),
  };
  const script = `set -e
[ ! -d /tools ] || { cp /bin/busybox /tools/draft && mv -f /tools/draft /tools/busybox; }
[ -z "$AUTHORITY" ] || printf '%s\\n' "$AUTHORITY" >${EDGE.acmeAuthorityFile}
[ $# = 0 ] || chown -R ${EDGE.user} "$@"`;
  await runTaskOrFail(docker, input, {
    command: ["sh", "-c", script, "prepare", ...Object.values(edgeVolumes)],
    env: { AUTHORITY: input.acme?.authority ?? "" },
    capabilities: ["CHOWN", "DAC_OVERRIDE"],
    mounts: Object.entries({ ...edgeVolumes, ...(!input.isEdgeOnly && { tools: "/tools" }) }).map(
      ([key, target]) => ({
        volume: dockerName(input.owner, key),
        target,
      }),
    ),
  });
}

/** Ends what `prepare` began: the marker is back once every server is healthy. */
export async function services(runtime: Runtime, input: StepInput<"services">): Promise<void> {
  await withdrawSubnets(runtime.docker, input.owner);
  await Promise.all(
    input.services.map(async ({ name, revision, timeoutMs }) => {
      await runtime.waitForService(name, revision, timeoutMs);
      console.info(`${name} is healthy`);
    }),
  );
  await runtime.docker.createVolume({
    Name: dockerName(input.owner, SETTLED_VOLUME),
    Labels: taskLabels(input.owner),
  });
  await addExtensions(runtime.docker, input);
  await noticeNewHost(runtime, input);
}
