import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { type RouteDifference, routeDifferences } from "../../traefik/served.ts";
import { listContainers, nameOf, removeContainer } from "../engine/containers.ts";
import { connectionsTo, readRoutesFile, servedRoutes, writeRoutesFile } from "../engine/edge.ts";
import { exec } from "../engine/exec.ts";
import { waitUntilHealthy } from "../engine/health.ts";
import { Failure } from "../failure.ts";
import { poll } from "../poll.ts";
import { checkOwnCertificate } from "./certificate.ts";
import { strays } from "./strays.ts";

type Input = StepInput<"switch">;

/** A worker has no port to ask, so it must outlast the replicas' start, however slow the host, by this much. */
const WORKER_STEADY_MS = 1000;
const RELOAD_TIMEOUT_MS = 15_000;

export async function switchRoutes(docker: Docker, input: Input): Promise<void> {
  const edge = docker.getContainer(input.edge);
  const newNames = [...input.replicas.map(({ name }) => name), ...input.workers];
  await waitUntilHealthy(edge, input.startTimeoutMs);
  const before = await readRoutesFile(edge);
  const alreadyServing = newNames.some((name) => before.includes(name));

  try {
    for (const pair of input.routes.tls?.certificates ?? []) checkOwnCertificate(pair, input.domains);
    await checkRelease(docker, edge, input, !alreadyServing);
    await publish(edge, input, before);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (!alreadyServing)
      await Promise.all(newNames.map((name) => removeContainer(docker.getContainer(name))));
    throw new Failure(
      `${error.message}\nThe routes are unchanged${before && !alreadyServing ? ", and the previous release is still serving" : ""}.`,
    );
  }

  const all = await listContainers(docker, input.owner, "app", "worker");
  const old = all.filter((container) => !newNames.includes(nameOf(container)));
  const [unknown] = await Promise.all([strays(old), drain(edge, old, input)]);
  for (const container of unknown) {
    console.log(`Removing ${nameOf(container)}, left by an interrupted deploy`);
    await removeContainer(docker.getContainer(container.Id));
  }
}

async function checkRelease(
  docker: Docker,
  edge: Docker.Container,
  input: Input,
  isNew: boolean,
): Promise<void> {
  const healthy = (name: string, steadyMs: number) =>
    waitUntilHealthy(docker.getContainer(name), input.startTimeoutMs, { steadyMs, isNew });
  await Promise.all(
    input.replicas.map(async ({ name, requestFromEdge }) => {
      await healthy(name, 0);
      const { code, stderr } = await exec(edge, requestFromEdge);
      if (code !== 0) {
        throw new Failure(
          `${name} answers itself, but not Traefik (${stderr.trim()}). Make the app listen on 0.0.0.0.`,
        );
      }
      console.log(`${name} is healthy`);
    }),
  );
  await Promise.all(input.workers.map((name) => healthy(name, isNew ? WORKER_STEADY_MS : 0)));
}

async function publish(edge: Docker.Container, { routes }: Input, before: string): Promise<void> {
  const text = JSON.stringify(routes);
  await writeRoutesFile(edge, text);
  let differences: RouteDifference[] = [];
  await poll(RELOAD_TIMEOUT_MS, async () => {
    differences = routeDifferences(routes, await servedRoutes(edge));
    return differences.length === 0;
  });
  if (differences.length === 0) return console.log("Traefik serves the new routes");
  await writeRoutesFile(edge, before);
  throw new Failure(
    `Traefik did not take the new routes (${differences.map(({ path }) => path).join(", ")}). Its log says why.`,
  );
}

/** The app need not handle signals: it is stopped only once Traefik has no connection to it. */
async function drain(
  edge: Docker.Container,
  old: readonly Docker.ContainerInfo[],
  input: Input,
): Promise<void> {
  const network = dockerName(input.owner, "app");
  const addresses = old.flatMap((container) => container.NetworkSettings.Networks[network]?.IPAddress || []);
  if (addresses.length === 0) return;
  const drained = await poll(input.drainTimeoutMs, async () => (await connectionsTo(edge, addresses)) === 0);
  console.log(
    drained
      ? "The previous release has finished its requests"
      : `The previous release still has open connections after app.drainTimeout (${input.drainTimeoutMs / 1000} s); they will be closed`,
  );
}
