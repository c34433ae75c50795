import type { Stack } from "../project.ts";
import { type OutputOptions, report } from "../report.ts";
import { backendOf } from "../terraform/run.ts";
import { type DriftReport, renderDrift, withRemedies } from "./render.ts";
import { type Survey, survey } from "./survey.ts";
import type { Synthesis } from "./synthesis.ts";
import { undeployedChanges } from "./undeployed.ts";

interface Options extends OutputOptions {
  readonly repair?: boolean;
  readonly yes?: boolean;
}

export async function drift(id: string, synthesis: Synthesis, options: Options): Promise<void> {
  const { root, earlier } = synthesis;
  const headStart = earlier && survey(root, earlier).catch(() => undefined);
  const stack = await synthesis.stack;
  const guessed = await headStart;
  let found = guessed && earlier && wayIn(earlier) === wayIn(stack) ? guessed : await survey(root, stack);

  let repaired: string[] | undefined;
  if (options.repair) {
    if (found.drift.length > 0) console.error(renderDrift(summarize(id, stack, found)));
    repaired = await (await import("./repair.ts")).repair(stack, found, options);
    if (repaired.length > 0) found = await survey(root, stack);
  }
  const data = { ...summarize(id, stack, found), repaired };
  report(options, { data, text: renderDrift(data), found: data.drift.length > 0 });
}

function wayIn(stack: Required<Stack>): string {
  return JSON.stringify([backendOf(stack), stack.environment.ssh, stack.environment.swarm?.nodes]);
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
