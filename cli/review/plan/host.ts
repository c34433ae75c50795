/** Compares a stack with its host and its state. */

import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { masker } from "../../../agent/mask.ts";
import { componentsOf, isRelease, kindOf } from "../../../stacks/components/index.ts";
import { dockerName } from "../../../stacks/names.ts";
import { secretNames } from "../../../stacks/secrets/names.ts";
import { warnOfHalfRestore } from "../../backups/restore/records.ts";
import { withTerraform } from "../../deploy/foreground.ts";
import { refuseOldVersion } from "../../deploy/refusals.ts";
import { DeployRun } from "../../deploy/run.ts";
import { anonymousVolumes } from "../../host/engine/anonymous-volumes.ts";
import { idInState, listContainers, roleOf } from "../../host/engine/containers.ts";
import type { Stack } from "../../project/project.ts";
import { type Deployed, deployedSecrets, readDeployed } from "../../project/terraform/deployed.ts";
import { initialize, runTerraform } from "../../project/terraform/run.ts";
import { instancesOf } from "../../project/terraform/state.ts";
import { refuseStaleSecrets, secretChanges, secretRisks } from "../../secrets/changes.ts";
import { loadSecrets, secretReader } from "../../secrets/read.ts";
import { whereIs } from "../../state/find.ts";
import { refuseUnfitState } from "../../state/fit.ts";
import { type Repeat, replaceFlags, stepsToRepeat } from "../../state/repeat.ts";
import { log } from "../../terminal/log.ts";
import { type Comparison, writtenIn } from "./compare.ts";
import { checkoutRisks, lostFiles } from "./data-risks.ts";
import { code } from "./markdown.ts";
import { plannedChanges, type ResourceChange } from "./resources.ts";

/** Takes no lock and writes no state. */
export async function compareWithHost(stack: Required<Stack>): Promise<Comparison> {
  loadSecrets(stack.root, stack.environment);
  const run = new DeployRun(stack);
  const [host, { found }, runtime] = await Promise.all([run.host, run.store(), run.deployedRuntime()]);
  await refuseUnfitState(stack, runtime, found);
  await warnOfHalfRestore(host.docker, host);
  const repeat = await stepsToRepeat(runtime, stack.environment, found);
  const options = { mask: masker(secretsKnown(stack, readDeployed(found.state))) };
  // The provider deletes a stopped must_run container when it merely reads it.
  const isFragile = instancesOf(found.state, "docker_container").some(
    ({ attributes }) => attributes.must_run,
  );
  if (isFragile)
    log("A container has must_run, which a refresh could delete, so this plan trusts the state.");
  // A plan file holds every secret, so it stays in the project's private folder, briefly.
  const scratch = mkdtempSync(join(stack.directory, "plan-"));
  const file = join(scratch, "plan");
  try {
    const plan = await withTerraform(run, async (place) => {
      await initialize(place);
      const flags = ["-lock=false", `-refresh=${!isFragile}`, `-out=${file}`, ...replaceFlags(repeat)];
      await runTerraform(place, ["plan", ...flags], options);
      return JSON.parse((await runTerraform(place, ["show", "-json", file], options)).stdout);
    });
    return await comparisonWith(run, plannedChanges(plan), repeat);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

export function secretsKnown(stack: Required<Stack>, deployed?: Deployed): string[] {
  const given = secretNames(stack.environment).map(secretReader(stack.root, stack.environment));
  return [...writtenIn(stack), ...given, ...(deployed ? deployedSecrets(deployed) : [])];
}

/** Throws where the secrets are out of date, or the host's firsthop is. Without `repeat`, it is for a destroy. */
export async function comparisonWith(
  run: DeployRun,
  resources: readonly ResourceChange[],
  repeat?: Repeat,
): Promise<Comparison> {
  const { stack } = run;
  const { id, root, environment } = stack;
  const [{ found, source }, runtime] = await Promise.all([run.store(), run.deployedRuntime()]);
  const deployed = readDeployed(found.state);
  const common = {
    before: deployed?.environment,
    rollback: deployed?.rollback,
    resources,
    secrets: secretsKnown(stack, deployed),
  };
  if (!repeat) return { ...common, risks: lostFiles(deployed?.environment ?? environment) };

  await refuseOldVersion(stack, runtime, found.state);
  const changes = secretChanges(
    environment,
    found.state,
    found.record?.retiredSecrets,
    secretReader(root, environment),
  );
  refuseStaleSecrets(id, changes, process.env);
  const [units, serving] = await Promise.all([
    runtime.units(),
    listContainers(runtime.docker, environment, isRelease),
  ]);
  const isUp = (name: string) =>
    units.some((unit) => unit.name === dockerName(environment, name) && unit.addresses.length > 0);
  return {
    ...common,
    anonymousVolumes: deployed && [...new Set(anonymousVolumes(serving).map(({ path }) => path))],
    ownsSchedulers: serving.some(
      (each) => kindOf(roleOf(each))?.outlastsRelease && idInState(each) === each.Id,
    ),
    running: componentsOf(environment)
      .filter(({ name }) => isUp(name))
      .map((component) => component.id),
    notes: [
      ...changes.map(({ name }) => `the secret ${code(name)} changes`),
      ...(source ? [`the state moves: it is ${source.where}, and will be ${whereIs(stack)}`] : []),
      ...repeat.reasons,
    ],
    risks: [...checkoutRisks(stack, found, deployed), ...secretRisks(changes)],
  };
}
