import { type Construct, DockerProvider, TerraformStack, TerraformVariable } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { addressed, fromStack } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import { requiredVersion } from "../terraform/version.ts";
import { type Engine, engineAddress } from "./address.ts";
import { registryAuth } from "./registry-auth.ts";

/** The one that the tests run; the bindings were generated from an older one. */
const PROVIDER_VERSION = "3.9.0";

/** The provider fills these from DOCKER_ variables unless they are set, and puts them before `host`. */
const NOT_FROM_VARIABLES = { context: "", caMaterial: "", certMaterial: "", keyMaterial: "" };

export function connectEngine(scope: Construct, environment: Environment): Engine {
  const address = engineAddress(environment, (path) => fromStack(scope, path));
  const { host = address.host, certPath = "", problem } = address.dockerContext ?? {};
  const logins = registryAuth(scope, environment);
  new DockerProvider(scope, "docker", {
    ...NOT_FROM_VARIABLES,
    host: problem ? refuse(scope, problem) : host && literal(host),
    certPath: literal(certPath),
    sshOpts: address.sshOptions.map(literal),
    ...(logins.length > 0 && { registryAuth: logins }),
  });
  const stack = TerraformStack.of(scope);
  stack.addOverride("terraform.required_providers.docker.version", PROVIDER_VERSION);
  stack.addOverride("terraform.required_version", requiredVersion(environment.backend));
  return address;
}

/** Fails this stack's plan. Failing the synth would also stop the environments that name their engine. */
function refuse(scope: Construct, problem: string): string {
  const validation = [
    { condition: expression("var.firsthop_engine == null"), errorMessage: literal(problem) },
  ];
  addressed(new TerraformVariable(scope, "firsthop_engine", { type: "string", default: "", validation }));
  return expression("var.firsthop_engine");
}
