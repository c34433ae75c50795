import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import type { Environment } from "./description/environment.ts";
import type { EngineAddress } from "./steps.ts";

/** `locate` says where a path relative to the project is, from where ssh will run. */
export function engineAddress(
  { engine, ssh }: Pick<Environment, "engine" | "ssh">,
  locate: (path: string) => string,
): EngineAddress {
  const file = (path: string) => {
    const full = path.replace(/^~(?=\/)/, homedir());
    // ssh splits an option's value at spaces and expands percent signs.
    return `"${(isAbsolute(full) ? full : locate(full)).replaceAll("%", "%%")}"`;
  };
  const options = [
    "StrictHostKeyChecking=yes",
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    ...(ssh.identityFile ? [`IdentityFile=${file(ssh.identityFile)}`, "IdentitiesOnly=yes"] : []),
    ...(ssh.knownHostsFile ? [`UserKnownHostsFile=${file(ssh.knownHostsFile)}`] : []),
  ];
  return { host: engine, sshOptions: options.flatMap((option) => ["-o", option]) };
}
