/** What `verify` shows to be let in. All of it comes from a replica, so this machine needs no secret. */
import type Docker from "dockerode";
import { readEnv } from "../../../middleware/env.ts";
import { probeToken } from "../../../middleware/probe.ts";
import { HEALTH_PASS_VARIABLE } from "../../../stacks/components/health-request.ts";
import { isRouted } from "../../../stacks/components/index.ts";
import { verifierPassword } from "../../../stacks/components/verifier.ts";
import { VERIFIER } from "../../../traefik/password.ts";
import { roleOf } from "../../host/engine/containers.ts";
import type { Host } from "../../host/host.ts";
import { envOf, limiterSecret } from "../../host/replica.ts";
import { variablesOf } from "../../project/terraform/deployed.ts";
import { Failure } from "../../terminal/failure.ts";

type Containers = readonly Docker.ContainerInfo[];

const NO_REPLICA = "No replica of the app is running within reach. Run firsthop status.";

/** Tokens go by the host's clock, which need not agree with this machine's. */
export async function tokenSource(host: Host, containers: Containers): Promise<() => string> {
  const replica = replicaAmong(host, containers);
  const secret = replica
    ? await limiterSecret(replica)
    : readEnv({ RATE_LIMIT_SECRET: await distantVariable(host, "RATE_LIMIT_SECRET") }, "RATE_LIMIT_SECRET");
  if (!secret) throw new Failure(NO_REPLICA);
  const { SystemTime } = await host.docker.info();
  const skew = Date.parse(SystemTime) - Date.now();
  return () => probeToken(secret, Date.now() + skew);
}

/** The headers that take a request past `basicAuth`. */
export async function verifierLogin(host: Host, containers: Containers): Promise<Record<string, string>> {
  const replica = replicaAmong(host, containers);
  const pass = replica
    ? envOf(await replica.inspect())[HEALTH_PASS_VARIABLE]
    : await distantVariable(host, HEALTH_PASS_VARIABLE);
  if (!pass) throw new Failure(NO_REPLICA);
  const login = btoa(`${VERIFIER.user}:${verifierPassword(pass)}`);
  return { [VERIFIER.header]: "1", Authorization: `Basic ${login}` };
}

function replicaAmong({ docker }: Host, containers: Containers): Docker.Container | undefined {
  const replica = containers.find((each) => isRouted(roleOf(each)) && each.State === "running");
  return replica && docker.getContainer(replica.Id);
}

async function distantVariable({ runtime }: Host, name: string): Promise<string | undefined> {
  return variablesOf((await runtime.unreachableReplicas()).flatMap(({ env }) => env)).get(name);
}
