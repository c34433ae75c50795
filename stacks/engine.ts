import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import { type Construct, DockerProvider, TerraformStack } from "./cdktf.ts";
import type { Environment } from "./description/environment.ts";
import { expression, fromStack, literal } from "./hcl.ts";
import { secret } from "./secrets/secrets.ts";
import type { EngineAddress } from "./steps.ts";

/** The one that the tests run; the bindings were generated from an older one. */
const PROVIDER_VERSION = "3.9.0";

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

export function connectEngine(scope: Construct, environment: Environment): EngineAddress {
  const address = engineAddress(environment, (path) => fromStack(scope, path));
  const registryAuth = environment.registries.map(({ address, username, passwordSecret }) => ({
    address,
    username: literal(username),
    password: expression(secret(passwordSecret)),
  }));
  new DockerProvider(scope, "docker", {
    host: address.host,
    sshOpts: address.sshOptions.map(literal),
    ...(registryAuth.length > 0 && { registryAuth }),
  });
  const stack = TerraformStack.of(scope);
  stack.addOverride("terraform.required_providers.docker.version", PROVIDER_VERSION);
  stack.addOverride("terraform.required_version", ">= 1.6");
  return address;
}
