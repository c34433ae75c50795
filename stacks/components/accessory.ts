import type { Accessory } from "../description/app-settings.ts";
import type { Environment } from "../description/environment.ts";
import { referencesIn, storePartIn } from "../description/references.ts";
import { BUSYBOX } from "../steps.ts";
import { literal } from "../terraform/templates.ts";
import { imageOptions, LOG_EXIT_CODE, TOOLS_MOUNT } from "./app.ts";
import type { Kind } from "./component.ts";
import { fileVolumes, mountsOf } from "./files.ts";
import { HEALTH_REQUEST } from "./health-request.ts";
import { plainVariables, secretVariables } from "./variables.ts";

export const accessoryKind: Kind = {
  role: "accessory",
  lifecycle: "server",
  title: "the accessory",
  interruption: {
    plan: "requests that need an accessory fail while it restarts",
    repair: "its volumes are kept, and the app is without it until it is healthy",
  },
  isForeign: true,
  describe(environment) {
    return Object.entries(environment.accessories).map(([name, accessory]) => {
      const { image, user, readOnly, writable, memoryMb, cpus } = accessory;
      const named = { id: `accessory_${name}`, setting: `accessories.${name}` };
      const files = fileVolumes(named, accessory.volumes, accessory.backup);
      return {
        ...{ ...named, image, files },
        workload: {
          ...{ role: this.role, alias: name, user, readOnly, writable, memoryMb, cpus },
          ...imageOptions(accessory),
          command: accessory.command?.map(literal),
          env: {
            ...LOG_EXIT_CODE,
            ...plainVariables(environment, accessory.env),
            ...secretVariables(environment, accessory),
          },
          networks: [
            "accessories",
            ...(reachesStores(environment, accessory) ? (["data"] as const) : []),
            ...(accessory.outbound ? (["outbound"] as const) : []),
          ],
          mounts: [TOOLS_MOUNT, ...mountsOf(files)],
          healthCommand: healthCommandOf(accessory),
          startTimeoutMs: accessory.startTimeout,
          stopTimeoutMs: accessory.stopTimeout,
          init: true,
        },
      };
    });
  },
};

function reachesStores(environment: Environment, { stores, env }: Accessory): boolean {
  const named = referencesIn(env).map(([, from]) => storePartIn(from)?.[0]);
  return stores ?? named.some((store) => store && environment[store] !== "external");
}

/** By its host name and not on loopback, so that a server that the app cannot reach is not healthy. */
function healthCommandOf({ healthCommand, healthPath, port }: Accessory): string[] {
  if (healthCommand) return healthCommand.map(literal);
  if (!port) return [BUSYBOX, "true"];
  const ask = healthPath
    ? `nc -w 5 $host ${port} -e ${BUSYBOX} sh -c "$1" health ${BUSYBOX} "$0" $host:${port} http`
    : `nc -w 3 $host ${port} -e ${BUSYBOX} true`;
  const script = `host=$(${BUSYBOX} hostname); exec ${BUSYBOX} ${ask}`;
  return [BUSYBOX, "sh", "-c", script, ...(healthPath ? [healthPath, literal(HEALTH_REQUEST)] : ["health"])];
}
