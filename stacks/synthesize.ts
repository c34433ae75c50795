import { App, TerraformStack } from "./cdktf.ts";
import { FileInUseError } from "./checkout/claims.ts";
import { Deployment } from "./deployment.ts";
import { clashes } from "./description/conflicts.ts";
import { readDescription } from "./description/environment.ts";
import { withOwnersPorts } from "./description/guests.ts";
import { DescriptionError } from "./description/problems.ts";
import type { Description } from "./description/schema.ts";
import { InvariantError } from "./invariants/enforce.ts";
import { toDeploy } from "./rollback.ts";
import { UnfinishedStack } from "./unfinished.ts";

export type Environments = Readonly<Record<string, Description>>;

/** Adds one stack per environment to the app. Throws one error that lists the problems of them all. */
export function addEnvironments(app: App, environments: Environments): Record<string, Deployment> {
  const readings = Object.entries(environments).map(([id, description]) => ({
    id,
    description,
    ...readDescription(id, toDeploy(app, description)),
  }));
  const finished = readings.flatMap(({ environment, missing }) =>
    environment && missing.length === 0 ? [environment] : [],
  );
  const described = readings.flatMap(({ environment }) => environment ?? []);
  const problems = [...readings.flatMap((reading) => reading.problems), ...clashes(finished)];
  if (problems.length > 0) throw new DescriptionError(problems);

  const deployments: Record<string, Deployment> = {};
  for (const { id, description, missing, environment } of readings) {
    if (missing.length > 0) new UnfinishedStack(app, id, missing, environment);
    else
      deployments[id] = new Deployment(
        new TerraformStack(app, id),
        withOwnersPorts(description, environment, described),
      );
  }
  return deployments;
}

/**
 * The whole of a CDKTF app.
 *
 * @example
 * synthesize({ production: { domain: "example.com", app: { image: "team/app:1.4.2" } } });
 */
export function synthesize(
  environments: Environments,
  customize?: (deployments: Record<string, Deployment>) => void,
): void {
  try {
    const app = new App({ stackTraces: false });
    const deployments = addEnvironments(app, environments);
    customize?.(deployments);
    app.synth();
  } catch (error) {
    if (![DescriptionError, InvariantError, FileInUseError].some((kind) => error instanceof kind))
      throw error;
    // A stack trace would bury the list.
    console.error((error as Error).message);
    process.exitCode = 1;
  }
}
