import { instancesOf, parseState, type State, terraformBinary } from "../project/terraform/state.ts";
import { run } from "../system/process.ts";
import { Failure } from "../terminal/failure.ts";

/** Those of the containers, services or networks that Terraform does not know: what a killed deploy leaves behind. */
export async function strays<T extends { Id: string }>(candidates: readonly T[]): Promise<T[]> {
  let unknown = [...candidates];
  // Twice, because Terraform rewrites a local state file in place while steps run.
  for (let reading = 0; reading < 2 && unknown.length > 0; reading++) {
    const known = await knownIds();
    unknown = unknown.filter(({ Id }) => !known.has(Id));
  }
  return unknown;
}

async function knownIds(): Promise<Set<unknown>> {
  const state = await currentState();
  const instances = ["docker_container", "docker_service", "docker_network"].flatMap((type) =>
    instancesOf(state, type),
  );
  return new Set(instances.map(({ attributes }) => attributes.id));
}

export async function currentState(): Promise<State> {
  const pull = () => run(terraformBinary(), ["state", "pull"]);
  const { code, stdout, stderr } = await pull().then((first) => (first.code === 0 ? first : pull()));
  if (code === 0) return parseState(stdout);
  throw new Failure(
    `${terraformBinary()} could not read the state. With OpenTofu, set TERRAFORM_BINARY_NAME=tofu.\n${stderr}`,
  );
}
