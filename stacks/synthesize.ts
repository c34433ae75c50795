import { App, TerraformStack } from "./cdktf.ts";
import { FileInUseError } from "./checkout/claims.ts";
import { Deployment } from "./deployment.ts";
import { clashes } from "./description/conflicts.ts";
import { readDescription } from "./description/environment.ts";
import { withOwnersPorts } from "./description/guests.ts";
import { DescriptionError } from "./description/problems.ts";
import type { Description } from "./description/schema.ts";
import { InvariantError } from "./invariants/enforce.ts";
import { describePreview } from "./previews/description.ts";
import { PREVIEW, type PreviewRequest, previewKey } from "./previews/identity.ts";
import { toDeploy } from "./rollback.ts";
import { sharedStates } from "./state/shared.ts";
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
  const problems = [
    ...readings.flatMap((reading) => reading.problems),
    ...clashes(finished),
    ...sharedStates(described),
  ];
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

/** Adds the preview's stack and no other, so that nothing of the other environments is needed, or touched. */
function addPreview(app: App, environments: Environments, { of, id }: PreviewRequest): void {
  const written = Object.hasOwn(environments, of) && environments[of];
  if (!written) {
    const message = `There is no such environment. Use one of: ${Object.keys(environments).join(", ")}.`;
    throw new DescriptionError([{ path: of, message }]);
  }
  const all = Object.entries(environments).flatMap(
    ([key, each]) => readDescription(key, each).environment ?? [],
  );
  const own = all.find((each) => each.id === of);
  const { environment: parent, problems } = readDescription(of, withOwnersPorts(written, own, all));
  if (!parent || (id !== undefined && problems.length > 0)) throw new DescriptionError(problems);
  if (id === undefined) return void new UnfinishedStack(app, of, [], parent);

  const key = previewKey(of, id);
  const { description, preview } = describePreview(written, parent, id);
  const { environment, missing } = readDescription(key, description, preview);
  if (missing.length > 0) new UnfinishedStack(app, key, missing, environment);
  else new Deployment(new TerraformStack(app, key), description, preview);
}

/**
 * The whole of a CDKTF app. `customize` is not called for a preview: what it adds may have a fixed name, or the
 * environment's data.
 *
 * @example
 * synthesize({ production: { domain: "example.com", app: { image: "team/app:1.4.2" } } });
 */
export function synthesize(
  environments: Environments,
  customize?: (deployments: Record<string, Deployment>) => void,
): void {
  // Terraform may be run on the output by hand, and needs the deploy's process then as it does under cdktf.
  process.env.CDKTF_OUTDIR ??= "cdktf.out";
  try {
    const app = new App({ stackTraces: false });
    const preview: PreviewRequest | undefined = app.node.tryGetContext(PREVIEW);
    if (preview) addPreview(app, environments, preview);
    else {
      const deployments = addEnvironments(app, environments);
      customize?.(deployments);
    }
    app.synth();
  } catch (error) {
    if (![DescriptionError, InvariantError, FileInUseError].some((kind) => error instanceof kind))
      throw error;
    // A stack trace would bury the list.
    console.error((error as Error).message);
    process.exitCode = 1;
  }
}
