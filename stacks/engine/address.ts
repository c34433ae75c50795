import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, resolve } from "node:path";
import type { Environment } from "../description/environment.ts";
import type { EngineAddress } from "../steps.ts";
import { currentContext, type DockerContext } from "./docker-config.ts";
import { shareLogins } from "./ssh-sharing.ts";

const LOCAL_ENGINE =
  process.platform === "win32" ? "npipe:////./pipe/docker_engine" : "unix:///var/run/docker.sock";

export interface Engine extends EngineAddress {
  /** For an environment with no `engine`. It is read once, so that Terraform and the steps get the same. */
  readonly dockerContext?: DockerContext;
}

export function hostOf({ host, dockerContext }: Omit<Engine, "sshOptions">): string {
  return host ?? dockerContext?.host ?? (process.env.DOCKER_HOST || LOCAL_ENGINE);
}

/** `locate` says where a path relative to the project is, from where ssh will run. */
export function engineAddress(
  { engine, ssh, swarm }: Pick<Environment, "engine" | "ssh" | "swarm">,
  locate: (path: string) => string,
): Engine {
  const located = (path: string) => {
    const full = path.replace(/^~(?=\/)/, homedir());
    return isAbsolute(full) ? full : locate(full);
  };
  // A synth locates paths from the stack's folder, and runs in the project's.
  const onDisk = (path: string) => (isAbsolute(located(path)) ? located(path) : resolve(path));
  // ssh splits an option's value at spaces and expands percent signs.
  const file = (path: string) => `"${located(path).replaceAll("%", "%%")}"`;
  const options = [
    "StrictHostKeyChecking=yes",
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    ...(ssh.identityFile ? [`IdentityFile=${file(ssh.identityFile)}`, "IdentitiesOnly=yes"] : []),
    ...(ssh.knownHostsFile ? [`UserKnownHostsFile=${file(ssh.knownHostsFile)}`] : []),
  ];

  const target = engine ? { host: engine } : { dockerContext: currentContext() };
  const engines = new Set([hostOf(target), ...(swarm?.edges ?? []), ...(swarm?.nodes ?? [])]);
  const credentials = [ssh.identityFile, ssh.knownHostsFile].map((path) => path && versionOf(onDisk(path)));
  const config = shareLogins([...engines], credentials, onDisk);
  return {
    ...target,
    sshOptions: [...options.flatMap((option) => ["-o", option]), ...(config ? ["-F", locate(config)] : [])],
  };
}

/** A changed key, or list of hosts, must be tried with a new login. */
function versionOf(file: string): unknown {
  return [file, existsSync(file) && statSync(file).mtimeMs];
}
