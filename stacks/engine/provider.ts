import { type Construct, DockerProvider, TerraformStack } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { fromStack, refusePlan } from "../terraform/elements.ts";
import { literal } from "../terraform/templates.ts";
import { requiredVersion } from "../terraform/version.ts";
import { engineAddress } from "./address.ts";
import { registryAuth } from "./registry-auth.ts";

/** The one that the tests run; the bindings were generated from an older one. */
const PROVIDER_VERSION = "3.9.0";

/** The provider fills these from DOCKER_ variables unless they are set, and puts them before `host`. */
const NOT_FROM_VARIABLES = { context: "", caMaterial: "", certMaterial: "", keyMaterial: "" };

export function connectEngine(scope: Construct, environment: Environment): void {
  const address = engineAddress(environment, (path) => fromStack(scope, path));
  const { host = address.host, certPath = "", problem } = address.dockerContext ?? {};
  const logins = registryAuth(scope, environment);
  new DockerProvider(scope, "docker", {
    ...NOT_FROM_VARIABLES,
    host: problem
      ? refusePlan(scope, "firsthop_engine", problem, { type: "string", default: "" })
      : host && literal(host),
    certPath: literal(certPath),
    sshOpts: address.sshOptions.map(literal),
    ...(logins.length > 0 && { registryAuth: logins }),
  });
  const stack = TerraformStack.of(scope);
  stack.addOverride("terraform.required_providers.docker.version", PROVIDER_VERSION);
  stack.addOverride("terraform.required_version", requiredVersion(environment.backend));
}
