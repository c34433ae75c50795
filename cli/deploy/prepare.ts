import type Docker from "dockerode";
import { isRelease } from "../../stacks/components/index.ts";
import { dockerName } from "../../stacks/names.ts";
import { readScript } from "../../stacks/scripts.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { EDGE } from "../../traefik/layout.ts";
import { RESERVE } from "../../traefik/maintenance.ts";
import { PAGE_SERVER } from "../../traefik/page-server.ts";
import { readyAgent } from "../backups/install.ts";
import { releaseDroppedStores } from "../backups/restore/records.ts";
import { addressWarning } from "../host/engine/client-addresses.ts";
import { ensureImage } from "../host/engine/images.ts";
import { removeLeftTasks, runTaskOrFail } from "../host/engine/task.ts";
import type { Unit } from "../host/runtimes/runtime.ts";
import { checkCanJoinEdge } from "../host/sites/joining.ts";
import { acceptPasswords } from "../secrets/store-passwords.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import { checkRoomAndImages } from "./admission.ts";
import { readyDatabase } from "./database/steps.ts";
import type { Deploy } from "./deploy.ts";
import { isOn, takeStock } from "./lost-networks.ts";
import { repeatNextTime } from "./marker.ts";
import { beforeServersChange, checkNeeds } from "./preflight.ts";
import { offerSubnets, withdrawSubnets } from "./reservation.ts";
import { prepareAccessoryVolumes, refuseUnlistedVolumes } from "./volumes.ts";

type Input = StepInput<"prepare">;

/** Before networks and servers are created. */
export async function prepare(deploy: Deploy, input: Input): Promise<void> {
  const { docker, runtime } = deploy;
  if (input.owner.join) await checkCanJoinEdge(docker, input);
  await deploy.once(checkRoomAndImages, input);
  await refuseUnlistedVolumes(docker, input);
  await deploy.once(beforeServersChange);
  await Promise.all([removeOrphans(deploy), removeLeftTasks(docker, input)]);
  await releaseDroppedStores(docker, input.owner, input.stores);
  const warning = input.isPublic ? await addressWarning(docker) : undefined;
  if (warning) log(`Warning: ${warning}`);
  const engines = new Set([docker, ...(await runtime.edgeEngines())]);
  await Promise.all([
    offerSubnets(deploy, input).then(() => checkNeeds(deploy, input)),
    readyAgent(docker, input),
    ...[...engines].map((engine) => readyVolumes(engine, input)),
  ]).catch(async (error) => {
    await withdrawSubnets(deploy);
    throw error;
  });
  await readyDatabase(deploy, input);
  await prepareAccessoryVolumes(deploy, input);
  await runtime.place();
  // Before an accessory starts with a new one. A store that is being replaced just now is asked again by `services`.
  await Promise.all([deploy.markUnfinished(), acceptPasswords(deploy, input).catch(() => {})]);
  await repeatNextTime(deploy);
  deploy.hasPrepared = true;
}

/** Services and networks have fixed names, so one that a killed deploy left would block its successor. */
async function removeOrphans(deploy: Deploy): Promise<void> {
  const { docker, runtime } = deploy;
  const { units, networks, unknown } = await takeStock(deploy);
  const orphanedNetworks = networks.filter(({ Id }) => unknown.has(Id));
  // An orphaned release may be serving; the switch removes it once it is not.
  const isInTheWay = (unit: Unit) =>
    !isRelease(unit.role) || orphanedNetworks.some((network) => isOn(unit, network));
  for (const { name } of units.filter((each) => unknown.has(each.Id) && isInTheWay(each))) {
    log(`Removing ${name}, left by a deploy that did not finish`);
    await runtime.remove(name);
  }
  for (const { Id, Name } of orphanedNetworks) {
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
  const script = ["sh", "-c", readScript("cli/deploy/ready-volumes.sh"), "prepare"];
  const settings = [
    EDGE.user,
    PAGE_SERVER.program,
    RESERVE.file,
    String(RESERVE.bytes),
    EDGE.acmeAuthorityFile,
  ];
  await runTaskOrFail(docker, input, {
    command: [...script, ...settings, ...Object.values(edgeVolumes)],
    env: { AUTHORITY: input.acme?.authority ?? "" },
    capabilities: ["CHOWN", "DAC_OVERRIDE"],
    mounts: Object.entries({ ...edgeVolumes, ...(input.needsTools && { tools: "/tools" }) }).map(
      ([key, target]) => ({
        volume: dockerName(input.owner, key),
        target,
      }),
    ),
  });
}
