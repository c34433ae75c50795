import { ROLLBACK } from "../../../stacks/rollback.ts";
import { awaitedRestore } from "../../backups/awaiting.ts";
import { withLock } from "../../host/lock/lock.ts";
import { type Stack, stackOf, synthesizeForReview } from "../../project/project.ts";
import { backendOf } from "../../state/backend.ts";
import { Failure } from "../../terminal/failure.ts";
import { type OutputOptions, report } from "../../terminal/report.ts";
import { type DriftReport, renderDrift, withRemedies } from "./render.ts";
import { openDeployed, type Survey, survey } from "./survey.ts";
import type { Synthesis } from "./synthesis.ts";
import { undeployedChanges } from "./undeployed.ts";

interface Options extends OutputOptions {
  readonly repair?: boolean;
  readonly yes?: boolean;
}

export async function drift(id: string, synthesis: Synthesis, options: Options): Promise<void> {
  const { found, repaired } = options.repair
    ? await lookAndRepair(id, synthesis.root, await synthesis.stack, options)
    : { found: await look(synthesis), repaired: undefined };
  const data = { ...summarize(id, await synthesis.stack, found), repaired };
  report(options, { data, text: renderDrift(data), found: data.drift.length > 0 });
}

async function look(synthesis: Synthesis): Promise<Survey> {
  const { root, earlier } = synthesis;
  const headStart = earlier && survey(root, earlier).catch(() => undefined);
  const stack = await synthesis.stack;
  const guessed = await headStart;
  return guessed && earlier && wayIn(earlier) === wayIn(stack) ? guessed : survey(root, stack);
}

/** The lock comes before the survey, to which a restore or a deploy under way would look like drift. */
async function lookAndRepair(id: string, root: string, stack: Required<Stack>, options: Options) {
  const { repair } = await import("./repair.ts");
  const host = await openDeployed(root, stack);
  return withLock(host.docker, host, "repair", async (lock) => {
    const awaited = await awaitedRestore(host.runtime.docker, host.owner);
    if (awaited) throw new Failure(awaited);
    const found = await survey(root, stack);
    if (found.drift.length > 0) console.error(renderDrift(summarize(id, stack, found)));
    // A repair puts back what was deployed, and so must not undo a rollback.
    const { rollback } = found.deployed;
    const deployed = rollback
      ? stackOf(await synthesizeForReview(root, { [ROLLBACK]: rollback }), id)
      : stack;
    const repaired = await repair(deployed, found, { ...options, lock });
    return { found: repaired.length > 0 ? await survey(root, stack) : found, repaired };
  });
}

function wayIn(stack: Required<Stack>): string {
  return JSON.stringify([
    backendOf(stack),
    stack.environment.engine,
    stack.environment.name,
    stack.environment.ssh,
    stack.environment.swarm?.nodes,
  ]);
}

function summarize(
  environment: string,
  stack: Required<Stack>,
  { deployed, drift, live }: Survey,
): DriftReport {
  return {
    environment,
    drift: withRemedies(drift),
    undeployed: undeployedChanges(deployed, stack),
    notInspected: deployed.others,
    outOfReach: [...live.services.values()].flatMap(({ outOfReach }) => outOfReach),
  };
}
