import { isRouted } from "../../stacks/components/index.ts";
import type { NewRelease } from "../../stacks/steps.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { listContainers, nameOf, readLog } from "../host/engine/containers.ts";
import { unhealthyReport } from "../host/engine/health.ts";
import { Failure } from "../terminal/failure.ts";

/** For a release that is healthy and broken: the figures, and the log of one of its replicas. */
export async function brokenRelease(
  { runtime, environment }: Deploy,
  { app }: NewRelease,
  fault: string,
): Promise<Failure> {
  const docker = await runtime.everywhere();
  const replica = (await listContainers(docker, environment, isRouted)).find((each) =>
    app.some((name) => nameOf(each).startsWith(name)),
  );
  const log = replica ? await readLog(docker.getContainer(replica.Id), { tail: 20 }) : "";
  return new Failure(
    `${unhealthyReport(fault, "", log)}\nTo ship it all the same, set app.watch: false for one deploy.`,
  );
}
