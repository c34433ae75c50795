import { type Construct, DockerProvider, TerraformStack } from "./cdktf.ts";
import type { Environment } from "./description/environment.ts";
import { engineAddress } from "./engine-address.ts";
import { expression, fromStack, literal } from "./hcl.ts";
import { secret } from "./secrets/secrets.ts";
import type { EngineAddress } from "./steps.ts";

/** The one that the tests run; the bindings were generated from an older one. */
const PROVIDER_VERSION = "3.9.0";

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
