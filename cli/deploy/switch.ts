import type Docker from "dockerode";
import { HEALTH_PASS_VARIABLE, healthRequest } from "../../stacks/components/health-request.ts";
import { isRelease, isRouted } from "../../stacks/components/index.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { asWritten } from "../../traefik/written.ts";
import { awaitedRestore, haltIfAwaiting } from "../backups/awaiting.ts";
import { listContainers, nameOf, runningEdges } from "../host/engine/containers.ts";
import { connectionsTo, readRoutesFile } from "../host/engine/edge.ts";
import { exec } from "../host/engine/exec.ts";
import { HealthTimeout, waitUntilHealthy } from "../host/engine/health.ts";
import { describeListening } from "../host/engine/listening.ts";
import type { Runtime, Unit } from "../host/runtimes/runtime.ts";
import { edgeToJoin } from "../host/sites/welcome.ts";
import { keepingMaintenance } from "../maintenance/carry.ts";
import { handOverSchedules } from "../schedules/hand-over.ts";
import { poll } from "../system/poll.ts";
import { Failure, Unfinished } from "../terminal/failure.ts";
import { checkOwnCertificate } from "./certificate.ts";
import { asFailed, asServing } from "./history/outcome.ts";
import { orWarn, recordSwitch } from "./history/record.ts";
import { forget } from "./history/tidy.ts";
import { publish } from "./publish.ts";
import { abandonRelease, removeReleases, stopReleases } from "./retire.ts";
import { removeUnusedSecretFiles } from "./secret-files.ts";
import { forgetStopped } from "./serving.ts";
import { type Claim, claim } from "./sites/claim.ts";
import { formerEdges, formerRoutes, leaveEdge } from "./sites/leave.ts";
import { strays } from "./strays.ts";
import { announce, SWITCH_STAGE } from "./voice.ts";

type Input = StepInput<"switch">;

/** A worker has no port to ask, so it must outlast the replicas' start, however slow the host, by this much. */
const WORKER_STEADY_MS = 1000;

export async function switchRoutes(runtime: Runtime, input: Input): Promise<void> {
  const newNames = [...input.app, ...input.workers];
  const edges = await healthyEdges(runtime, input);
  const { docker } = runtime;
  const [before, former] = await Promise.all([
    Promise.all(edges.map((edge) => readRoutesFile(edge, input.owner))),
    formerEdges(docker, input.owner),
  ]);
  const routed = [...before, ...(await Promise.all(former.map((each) => formerRoutes(docker, each))))].join();
  const alreadyServing = newNames.some((name) => routed.includes(name));
  const oldRelease = async () =>
    (await runtime.units()).filter(({ name, role }) => isRelease(role) && !newNames.includes(name));
  // Reading the state takes a while, so it is done while the replicas start. A failure is reported below.
  const unknownOld = oldRelease().then(strays);
  unknownOld.catch(() => {});
  const hasApp = input.app.length > 0;
  const recorded = hasApp ? orWarn(recordSwitch(docker, input, routed)) : undefined;

  const isAwaited = (await awaitedRestore(docker, input.owner)) !== undefined;

  let claimed: Claim | undefined;
  try {
    const certificateNames = input.routes.tls?.certificates?.flatMap((pair) =>
      checkOwnCertificate(pair, input.domains),
    );
    const [edge] = edges as [Docker.Container];
    if (input.site) claimed = await claim(docker, edge, input, { ...input.site, certificateNames });
    // A release that was stopped to await a restore cannot be asked.
    if (!(isAwaited && alreadyServing)) await checkRelease(runtime, edges, input, !alreadyServing);
    if (hasApp) announce(SWITCH_STAGE);
    // Its schedules must be the serving ones when a restore starts it, and no visitor may reach it before.
    if (isAwaited && !alreadyServing) await handOverSchedules(docker, input.owner, input.workers);
    await haltIfAwaiting(runtime, input.owner);
    const routes = asWritten(input.owner, input.site?.domains ?? [], input.routes);
    await keepingMaintenance(runtime, { ...input, routes }, () =>
      publish(docker, edges, input, routes, before),
    );
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    await claimed?.undo();
    if (!alreadyServing) {
      await asFailed(runtime, input, { id: await recorded, error }, async () => {
        await removeReleases(runtime, input, newNames);
        await abandonRelease(docker, input);
      });
    }
    // A stopped replica has no address.
    const isServing = ({ name, addresses }: Unit) => addresses.length > 0 && routed.includes(name);
    const oldServes = (await oldRelease()).some(isServing);
    throw new Unfinished(
      error.message,
      `The routes are unchanged${oldServes ? ", and the previous release is still serving" : ""}.`,
    );
  }

  forgetStopped();
  if (hasApp) announce(before.some(Boolean) || former.length > 0 ? "Drain the old release" : "Finish");
  await claimed?.keep();
  for (const edge of former) await leaveEdge(docker, input, edge, input.drainTimeoutMs);
  const id = await recorded;
  const drained = handOverSchedules(docker, input.owner, isAwaited ? [] : input.workers).then(async () =>
    Promise.all([unknownOld, drain(edges, await oldRelease(), input)]),
  );
  await asServing(runtime, input, id, drained, async ([unknown]) => {
    const unknownNames = unknown.map(({ name }) => name);
    for (const name of unknownNames) console.log(`Removing ${name}, left by an interrupted deploy`);
    await removeReleases(runtime, input, unknownNames);
    await stopReleases(runtime, input, (name) => !newNames.includes(name));
  });
  await removeUnusedSecretFiles(docker, input.owner, input.secretsVolume);
  if (!hasApp) await forget(runtime, input);
}

/** All of them or none: an edge that missed a switch would route to replicas that are gone. */
async function healthyEdges(runtime: Runtime, { owner, startTimeoutMs }: Input): Promise<Docker.Container[]> {
  const engines = await runtime.edgeEngines();
  // The owner may be replacing it just now.
  if (owner.join) {
    await poll(startTimeoutMs, async () => (await runningEdges(engines, owner)).length > 0);
    await edgeToJoin(runtime.docker, owner.join);
  }
  let edges: Docker.Container[] = [];
  const allRun = await poll(runtime.discoveryMs, async () => {
    edges = await runningEdges(engines, owner);
    return edges.length >= engines.length;
  });
  if (!allRun) {
    throw new Failure(
      `Traefik is not running${edges.length > 0 ? " on every edge node" : ""}. Run "firsthop drift ${owner.id} --repair".`,
    );
  }
  await Promise.all(edges.map((edge) => waitUntilHealthy(edge, startTimeoutMs)));
  return edges;
}

async function checkRelease(
  runtime: Runtime,
  edges: readonly Docker.Container[],
  input: Input,
  isNew: boolean,
): Promise<void> {
  const healthy = (names: readonly string[], steadyMs: number) =>
    Promise.all(names.map((name) => runtime.waitForRelease(name, input.startTimeoutMs, { steadyMs, isNew })));
  await healthy(input.app, 0).catch(async (error) => {
    throw error instanceof HealthTimeout ? await withListening(error.message, runtime, input) : error;
  });
  await Promise.all(
    input.replicas.map(async (name) => {
      const request = healthRequest(input.health, name, "env");
      const env = { [HEALTH_PASS_VARIABLE]: input.healthPass };
      for (const edge of edges) {
        let said = "";
        const answers = await poll(runtime.discoveryMs, async () => {
          const { code, stderr } = await exec(edge, request, { env });
          said = stderr.trim() || "no connection";
          return code === 0;
        });
        if (!answers)
          throw await withListening(`${name} answers itself, but not Traefik (${said}).`, runtime, input);
      }
      console.info(`${name} is healthy`);
    }),
  );
  await healthy(input.workers, isNew ? WORKER_STEADY_MS : 0);
}

/** The replicas are alike, so any that is within reach can say what they listen on. */
async function withListening(
  message: string,
  runtime: Runtime,
  { owner, app, health }: Input,
): Promise<Failure> {
  const docker = await runtime.everywhere();
  const replica = (await listContainers(docker, owner, isRouted)).find(
    (each) => each.State === "running" && app.some((name) => nameOf(each).startsWith(name)),
  );
  const found = replica && (await describeListening(docker.getContainer(replica.Id), health.port));
  return new Failure(`${message}\n${found || `The app must listen on 0.0.0.0:${health.port}.`}`);
}

/** The app need not handle signals: it is stopped only once Traefik has no connection to it. */
async function drain(edges: readonly Docker.Container[], old: readonly Unit[], input: Input): Promise<void> {
  const addresses = old.filter(({ role }) => isRouted(role)).flatMap((unit) => unit.addresses);
  if (addresses.length === 0) return;
  const drained = await poll(input.drainTimeoutMs, async () => {
    const counts = await Promise.all(edges.map((edge) => connectionsTo(edge, addresses)));
    return counts.every((count) => count === 0);
  });
  if (drained) return console.info("The previous release has finished its requests");
  console.log(
    `The previous release still has open connections after app.drainTimeout (${input.drainTimeoutMs / 1000} s); they will be closed`,
  );
}
