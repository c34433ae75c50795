import type Docker from "dockerode";
import { masker } from "../../../agent/mask.ts";
import { checkStack } from "../../../stacks/invariants/check.ts";
import { withTerraform } from "../../deploy/foreground.ts";
import { DeployRun } from "../../deploy/run.ts";
import { removeContainer, stopContainer } from "../../host/engine/containers.ts";
import type { Lock } from "../../host/lock/lock.ts";
import { type Stack, unfinishedReason } from "../../project/project.ts";
import { deployedSecrets } from "../../project/terraform/deployed.ts";
import { initialize, runTerraform } from "../../project/terraform/run.ts";
import { loadSecrets } from "../../secrets/read.ts";
import { confirm } from "../../terminal/confirm.ts";
import { Failure } from "../../terminal/failure.ts";
import { printable } from "../../terminal/text.ts";
import { repairSteps, type Step } from "./repair-steps.ts";
import { SERVERS } from "./servers.ts";
import type { Survey } from "./survey.ts";

/** Runs Terraform on the stack, and returns its exit code. */
type Terraform = (args: readonly string[], goodCodes?: readonly number[]) => Promise<number>;

/** Shows the steps, asks, and takes them. Returns what it did. */
export async function repair(
  stack: Required<Stack>,
  survey: Survey,
  options: { yes?: boolean; lock: Lock },
): Promise<string[]> {
  const steps = [...repairSteps(survey)];
  if (steps.length === 0) return [];
  const mask = masker(deployedSecrets(survey.deployed));
  loadSecrets(stack.root, stack.environment);
  // Each run starts from the state that the last one left.
  const terraform: Terraform = async (args, goodCodes) => {
    const run = new DeployRun(stack, { lock: options.lock, isRepair: true, isReviewed: true });
    return withTerraform(run, async (place) => {
      await run.check();
      if (args[0] === "plan") await initialize(place);
      return (await runTerraform(place, args, { mask, goodCodes })).code;
    }).finally(() => run.finish());
  };
  await refuseToDeploy(stack, terraform);
  console.error(
    ["To repair:", ...steps.map(({ says }, index) => printable(`  ${index + 1}. ${says}`))].join("\n"),
  );
  await confirm(`Repair ${stack.id}?`, options);
  for (const [index, step] of steps.entries()) {
    console.error(`Step ${index + 1} of ${steps.length}`);
    await take(step, survey.docker, terraform);
  }
  return steps.map(({ says }) => says);
}

/** An apply deploys the code at hand, so that must be what was deployed. This also fails on a held lock. */
async function refuseToDeploy(stack: Required<Stack>, terraform: Terraform): Promise<void> {
  const unfinished = unfinishedReason(stack);
  if (unfinished) throw new Failure(`A repair needs the deployed description. ${unfinished}`);
  if (checkStack(stack.json, stack.environment, process.env).findings.length > 0) {
    throw new Failure(
      `The code breaks an invariant, so nothing was repaired. Run "firsthop check ${stack.id}".`,
    );
  }
  if ((await terraform(["plan", "-refresh=false", "-detailed-exitcode"], [0, 2])) === 0) return;
  throw new Failure(
    `The code or the secrets differ from the last finished deploy, and a repair would deploy them. Check out the deployed revision, or run "firsthop deploy ${stack.id}" first. "firsthop plan ${stack.id}" shows the difference.`,
  );
}

async function take(step: Step, docker: Docker, terraform: Terraform): Promise<unknown> {
  if (step.action === "apply") {
    const flags = [
      ...step.replace.map((each) => `-replace=${each}`),
      ...step.targets.map((each) => `-target=${each}`),
    ];
    return terraform(["apply", "-auto-approve", ...flags]);
  }
  const container = docker.getContainer(step.id);
  switch (step.action) {
    case "unpause":
      return container.unpause();
    case "safeguard":
      return SERVERS[step.role]?.safeguard?.(container);
    case "retag":
      return retag(docker, step.id, step.name);
    case "remove-network": {
      const network = docker.getNetwork(step.id);
      const members = await docker.listContainers({ all: true, filters: { network: [step.id] } });
      for (const { Id } of members) await network.disconnect({ Container: Id, Force: true });
      return network.remove();
    }
    case "remove-service":
      return docker.getService(step.id).remove();
    case "remove":
      return removeContainer(container);
    case "set-aside":
      await container.update({ RestartPolicy: { Name: "no" } });
      await stopContainer(container);
      return container.rename({ name: step.name });
  }
}

async function retag(docker: Docker, id: string, name: string): Promise<void> {
  const [repo, tag] = name.split(/:(?=[^/]*$)/);
  await docker
    .getImage(id)
    .tag({ repo: repo ?? name, tag })
    .catch((error) => {
      throw new Failure(
        `${name} cannot be pointed at ${id} (${error.message.trim()}). Pull the deployed image again.`,
      );
    });
}
