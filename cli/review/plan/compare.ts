import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type Docker from "dockerode";
import { isRelease } from "../../../stacks/components/index.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { secretsIn } from "../../../stacks/invariants/check.ts";
import { type DescriptionRecord, digestsOf } from "../../../stacks/record.ts";
import type { Stack } from "../../project/project.ts";
import { type Deployed, deployedSecrets, readDeployed } from "../../project/terraform/deployed.ts";
import { initialize, pullState, runTerraform } from "../../project/terraform/run.ts";
import { instancesOf } from "../../project/terraform/state.ts";
import { masker } from "../../terminal/mask.ts";
import { plannedChanges, type ResourceChange, synthesizedChanges } from "./resources.ts";

export interface Comparison {
  /** Absent for an environment that is new. */
  readonly before?: Environment;
  readonly digests?: DescriptionRecord["digests"];
  readonly rollback?: DescriptionRecord["rollback"];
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
  const options = { mask: masker(secretsKnown(stack, deployed)) };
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
    // Loaded here, because a comparison with a base needs no Docker client.
    const { connectHost } = await import("../../host/host.ts");
    // The plan may be for a move to a swarm, which the engine need not be in yet.
    const host = deployed && (await connectHost({ ...stack.environment, swarm: undefined }, root));
    const { warnOfHalfRestore } = await import("../../backups/restore/records.ts");
    if (host) await warnOfHalfRestore(host.docker, host);
    return await comparisonWith(stack, deployed, plannedChanges(plan), host?.docker);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

export function secretsKnown(stack: Stack, deployed?: Deployed): string[] {
  return [...writtenIn(stack), ...(deployed ? deployedSecrets(deployed) : [])];
}

export async function comparisonWith(
  stack: Required<Stack>,
  deployed: Deployed | undefined,
  resources: readonly ResourceChange[],
  docker?: Docker,
): Promise<Comparison> {
  return {
    before: deployed?.environment,
    digests: deployed?.digests,
    rollback: deployed?.rollback,
    resources,
    secrets: secretsKnown(stack, deployed),
    namelessVolumes: deployed && docker && (await namelessPaths(docker, stack.environment)),
  };
}

async function namelessPaths(docker: Docker, environment: Environment): Promise<string[]> {
  const [{ listContainers }, { namelessVolumes }] = await Promise.all([
    import("../../host/engine/containers.ts"),
    import("../../host/engine/nameless-volumes.ts"),
  ]);
  const serving = await listContainers(docker, environment, isRelease);
  return [...new Set(namelessVolumes(serving).map(({ path }) => path))];
}
