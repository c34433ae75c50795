import { readFileSync } from "node:fs";
import type { Agent } from "node:http";
import { join } from "node:path";
import Docker from "dockerode";
import { type Engine, hostOf } from "../../../stacks/engine/address.ts";
import { Failure } from "../../terminal/failure.ts";
import { heedingAborts } from "./abort.ts";
import { SshAgent } from "./ssh.ts";

/** Connects to the same engine as Terraform's provider would, and checks that it answers. */
export async function connect(engine: Engine): Promise<Docker> {
  const context = engine.host ? undefined : engine.dockerContext;
  if (context?.problem) throw new Failure(context.problem);
  const host = hostOf(engine);
  try {
    const docker = client(optionsFor(host, engine.sshOptions, context?.certPath));
    await docker.ping();
    return docker;
  } catch (error) {
    const other =
      context && context.name !== "default" ? `the Docker context "${context.name}"` : "DOCKER_HOST";
    const fix = host.startsWith("ssh://")
      ? "Check that ssh logs in without a prompt, that the host's key is known, and that the user may run docker."
      : `Start it, or correct the environment's engine${engine.host ? "" : ` or ${other}`}.`;
    throw new Failure(`The engine at ${host} does not answer (${(error as Error).message}). ${fix}`);
  }
}

function optionsFor(host: string, sshOptions: readonly string[], certPath?: string): Docker.DockerOptions {
  const socketPath = /^(?:unix|npipe):\/\/(.*)/i.exec(host)?.[1];
  if (socketPath !== undefined) return { socketPath: socketPath || "/var/run/docker.sock" };
  const url = new URL(host);
  if (url.protocol === "ssh:")
    return { host: "docker", port: 80, agent: new SshAgent(url, sshOptions) } as Docker.DockerOptions;
  const address = { host: url.hostname.replace(/^\[|\]$/g, ""), port: url.port };
  if (!certPath) return address;
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => readFileSync(join(certPath, `${name}.pem`)));
  return { ...address, protocol: "https", ca, cert, key };
}

/** With DOCKER_HOST set, dockerode reads all of Docker's variables and their files, whatever it is given. */
function client(options: Docker.DockerOptions): Docker {
  const { DOCKER_HOST } = process.env;
  delete process.env.DOCKER_HOST;
  try {
    return heedingAborts(new Docker(options));
  } finally {
    if (DOCKER_HOST !== undefined) process.env.DOCKER_HOST = DOCKER_HOST;
  }
}

/** Ends the connections that are kept open, and so their ssh processes. */
export function disconnect(docker: Docker): void {
  (docker.modem as { agent?: Agent }).agent?.destroy();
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
