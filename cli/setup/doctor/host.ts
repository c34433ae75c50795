/** Checks of the host that an environment runs on. They use short-lived containers, and change nothing else. */
import type Docker from "dockerode";
import { portsOf } from "../../../stacks/components/index.ts";
import { LABELS } from "../../../stacks/names.ts";
import { isAtLeast, versionOf } from "../../../traefik/version.ts";
import { addressWarning, IPV6_HIDDEN, keepsIpv6Addresses } from "../../host/engine/client-addresses.ts";
import { ensureImage } from "../../host/engine/images.ts";
import { overlaps, portHolder, portTaken } from "../../host/engine/ports.ts";
import { runTask, runTaskOrFail, type TaskContext } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import { checkCanJoinEdge } from "../../host/sites/joining.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { type Check, verdict } from "./check.ts";
import { checkMemory } from "./memory.ts";

export async function checkHost(host: Host): Promise<Check[]> {
  const { Version } = await host.docker.version();
  const tooOld = isAtLeast(versionOf(Version), [20, 10])
    ? []
    : [`Docker is ${Version}. Upgrade to 20.10 or later.`];
  const edges = await host.runtime.edgeEngines();
  const refusals: string[] = [];
  for (const docker of new Set([host.runtime.docker, ...edges])) {
    await ensureImage(docker, host.environment.toolsImage);
    refusals.push(...(await confinementFaults(docker, host)));
  }
  const engine = verdict("Engine", [...new Set([...tooOld, ...refusals])], `Docker ${Version}`);
  // The other checks need a container.
  if (refusals.length > 0) return [engine];
  return [
    engine,
    ...(await Promise.all(
      edges.map((docker) => (host.owner.join ? checkJoin(host) : checkPorts({ ...host, docker }))),
    )),
    await checkAddresses(host),
    ...(await checkSwarm(host)),
    // A swarm spreads a release over its nodes.
    ...(host.environment.swarm ? [] : [checkMemory(host.environment, (await host.docker.info()).MemTotal)]),
  ];
}

async function checkJoin(host: Host): Promise<Check> {
  const name = "Edge";
  try {
    const warnings = await checkCanJoinEdge(host.runtime.docker, host);
    if (warnings.length > 0) return { name, status: "warning", detail: warnings.join("\n") };
    return verdict(name, [], `the Traefik of ${host.owner.join} can serve ${host.site?.domains.join(", ")}`);
  } catch (error) {
    if (error instanceof Failure) return verdict(name, [error.message], "");
    throw error;
  }
}

async function checkPorts(host: Host): Promise<Check> {
  const { address, name } = host.environment;
  const wanted = portsOf(host.environment);
  const containers = await host.docker.listContainers();
  const table = await runTaskOrFail(host.docker, host, {
    command: ["sh", "-c", "netstat -ltn | awk '{ printf \"%s \", $4 }'"],
    networks: ["host"],
  });
  const listeners = table.split(" ").map((socket) => /^(.*):(\d+)$/.exec(socket) ?? []);

  const faults = wanted.flatMap((port) => {
    const holder = portHolder(containers, address, port);
    if (holder?.Labels[LABELS.name] === name) return [];
    if (!holder && !listeners.some(([, ip = "", taken]) => Number(taken) === port && overlaps(address, ip)))
      return [];
    return [portTaken(port, holder)];
  });
  return verdict("Ports", faults, wanted.join(" and "));
}

async function checkAddresses(host: Host): Promise<Check> {
  const name = "Client addresses";
  const { address, ipv6 } = host.environment;
  const hidden = ipv6 && !(await keepsIpv6Addresses(host.docker, host)) ? IPV6_HIDDEN : undefined;
  const detail = hidden ?? (await addressWarning(host.docker));
  if (detail) return { name, status: !hidden && address.startsWith("127.") ? "warning" : "failed", detail };
  return verdict(
    name,
    [],
    `no known cause hides them, over IPv4 ${ipv6 ? "and IPv6" : "(IPv6 is not published)"}`,
  );
}

async function checkSwarm({ environment, runtime }: Host): Promise<Check[]> {
  if (!environment.swarm) return [];
  const faults = await runtime.faults();
  await runtime
    .check()
    .catch((error) => (error instanceof Failure ? faults.push(error.message) : Promise.reject(error)));
  return [verdict("Swarm", [...new Set(faults)], "an overlay network reaches every node")];
}

/** Runs a container as firsthop confines them all and, if that fails, a plain one to tell why. */
export async function confinementFaults(docker: Docker, context: TaskContext): Promise<string[]> {
  const refusal = await failureOf(docker, context, false);
  if (!refusal) return [];
  if (await failureOf(docker, context, true))
    return [`It cannot run ${context.toolsImage} (${refusal}). Check that "docker run" works on the host.`];
  return [
    `It refuses a container that has init and no-new-privileges (${refusal}), as Docker from Snap does. Install Docker from Docker's own packages or your distribution's.`,
  ];
}

function failureOf(docker: Docker, context: TaskContext, isUnconfined: boolean): Promise<string> {
  return runTask(docker, context, { command: ["true"], isUnconfined }).then(
    ({ code, output }) => (code === 0 ? "" : output || (code ? `exit code ${code}` : "no exit in a minute")),
    (error) => reasonOf(error).trim(),
  );
}
