/** Waits until a release is fit for traffic. */

import type Docker from "dockerode";
import { HEALTH_PASS_VARIABLE, healthRequest } from "../../stacks/components/health-request.ts";
import { isRouted } from "../../stacks/components/index.ts";
import type { NewRelease, StepContext } from "../../stacks/steps.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import { exec } from "../host/engine/exec.ts";
import { HealthTimeout } from "../host/engine/health.ts";
import { describeListening } from "../host/engine/listening.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

/** A worker has no port to ask, so it must outlast the replicas' start, however slow the host, by this much. */
const WORKER_STEADY_MS = 1000;

/** Each replica must pass its own check, and answer each of the `edges`. If `isNew`, an earlier crash counts too. */
export async function awaitRelease(
  runtime: Runtime,
  edges: readonly Docker.Container[],
  input: StepContext & NewRelease,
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
      log(`${name} is healthy`, "detail");
    }),
  );
  await healthy(input.workers, isNew ? WORKER_STEADY_MS : 0);
}

/** The replicas are alike, so any that is within reach can say what they listen on. */
async function withListening(
  message: string,
  runtime: Runtime,
  { owner, app, health }: StepContext & NewRelease,
): Promise<Failure> {
  const docker = await runtime.everywhere();
  const replica = (await listContainers(docker, owner, isRouted)).find(
    (each) => each.State === "running" && app.some((name) => nameOf(each).startsWith(name)),
  );
  const found = replica && (await describeListening(docker.getContainer(replica.Id), health.port));
  return new Failure(`${message}\n${found || `The app must listen on 0.0.0.0:${health.port}.`}`);
}
