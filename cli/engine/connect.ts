import Docker from "dockerode";
import type { EngineAddress } from "../../stacks/steps.ts";
import { Failure } from "../failure.ts";
import { SshAgent } from "./ssh.ts";

const LOCAL_ENGINE = "unix:///var/run/docker.sock";

/** Connects to the same engine as Terraform's provider would, and checks that it answers. */
export async function connect(address: EngineAddress): Promise<Docker> {
  const host = address.host ?? (process.env.DOCKER_HOST || LOCAL_ENGINE);
  const docker = client(host, address.sshOptions);
  try {
    await docker.ping();
  } catch (error) {
    const fix = host.startsWith("ssh://")
      ? "Check that ssh logs in without a prompt, that the host's key is known, and that the user may run docker."
      : "Start it, or correct the environment's engine or DOCKER_HOST.";
    throw new Failure(`The engine at ${host} does not answer (${(error as Error).message}). ${fix}`);
  }
  return docker;
}

function client(host: string, sshOptions: readonly string[]): Docker {
  // dockerode reads DOCKER_HOST and DOCKER_CERT_PATH itself, which is right only for tcp://.
  const unset = { host: undefined, port: undefined, socketPath: undefined, protocol: "http" } as const;
  if (host.startsWith("unix://")) return new Docker({ ...unset, socketPath: host.slice("unix://".length) });
  if (!host.startsWith("ssh://")) return new Docker();
  const agent = new SshAgent(new URL(host), sshOptions);
  return new Docker({ ...unset, host: "docker", port: 80, agent } as Docker.DockerOptions);
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return statuses.includes((error as { statusCode?: number }).statusCode ?? 0);
}

/** For a `catch`: these answers of the engine are no fault. */
export function unlessStatus(...statuses: number[]): (error: unknown) => Promise<undefined> {
  return async (error) => (hasStatus(error, ...statuses) ? undefined : Promise.reject(error));
}

/** Resolves to undefined where the engine has no such thing. */
export function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch(unlessStatus(404));
}
