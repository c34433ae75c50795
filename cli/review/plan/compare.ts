import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isRelease } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { secretsIn } from "../../../stacks/invariants/check.ts";
import { type DescriptionRecord, digestsOf } from "../../../stacks/record.ts";
import type { Stack } from "../../project/project.ts";
import { deployedSecrets, readDeployed } from "../../project/terraform/deployed.ts";
import { initialize, pullState, runTerraform } from "../../project/terraform/run.ts";
import { instancesOf } from "../../project/terraform/state.ts";
import { masker } from "../../terminal/mask.ts";
import { plannedChanges, type ResourceChange, synthesizedChanges } from "./resources.ts";

export interface Comparison {
  /** Absent for an environment that is new. */
  readonly before?: Environment;
  readonly digests?: DescriptionRecord["digests"];
  readonly resources: readonly ResourceChange[];
  readonly secrets: readonly string[];
  /** The paths at which the serving release has a volume that no description gave it. */
  readonly namelessVolumes?: readonly string[];
}

function writtenIn({ json, environment }: Stack): string[] {
  return environment ? secretsIn(json, environment, process.env) : [];
}

export function compareWithBase(stack: Stack, base: Stack | undefined): Comparison {
  return {
    before: base?.environment,
    digests: base && digestsOf(base.json),
    resources: synthesizedChanges(base?.json ?? {}, stack.json),
    secrets: [stack, ...(base ? [base] : [])].flatMap(writtenIn),
  };
}

/** Takes no lock and writes no state. */
export async function compareWithHost(root: string, stack: Required<Stack>): Promise<Comparison> {
  const [state] = await Promise.all([pullState(stack), initialize(stack)]);
  const deployed = readDeployed(state);
  const secrets = [...writtenIn(stack), ...(deployed ? deployedSecrets(deployed) : [])];
  const options = { mask: masker(secrets) };
  // The provider deletes a stopped must_run container when it merely reads it.
  const isFragile = instancesOf(state, "docker_container").some(({ attributes }) => attributes.must_run);
  if (isFragile)
    console.error("A container has must_run, which a refresh could delete, so this plan trusts the state.");
  // A plan file holds every secret, so it stays in the project's private folder, briefly.
  const scratch = mkdtempSync(join(stack.directory, "plan-"));
  const file = join(scratch, "plan");
  try {
    await runTerraform(stack, ["plan", "-lock=false", `-refresh=${!isFragile}`, `-out=${file}`], options);
    const plan = JSON.parse((await runTerraform(stack, ["show", "-json", file], options)).stdout);
    return {
      before: deployed?.environment,
      digests: deployed?.digests,
      resources: plannedChanges(plan),
      secrets,
      namelessVolumes: deployed && (await namelessPaths(root, stack.environment)),
    };
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

async function namelessPaths(root: string, environment: Environment): Promise<string[]> {
  // Loaded here, because a comparison with a base needs no Docker client.
  const [{ connectHost }, { listContainers }, { namelessVolumes }] = await Promise.all([
    import("../../host/host.ts"),
    import("../../host/engine/containers.ts"),
    import("../../host/engine/nameless-volumes.ts"),
  ]);
  // The plan may be for a move to a swarm, which the engine need not be in yet.
  const { docker } = await connectHost({ ...environment, swarm: undefined }, root);
  const serving = await listContainers(docker, environment, isRelease);
  return [...new Set(namelessVolumes(serving).map(({ path }) => path))];
}
