import { lostHostWarnings } from "./backups/warning.ts";
import { Annotations, Construct, DataResource, TerraformOutput, TerraformStack } from "./cdktf.ts";
import { withPinnedPostgres } from "./db/upgrade.ts";
import { mayLose } from "./description/data-loss.ts";
import { type Environment, readDescription } from "./description/environment.ts";
import { DescriptionError } from "./description/problems.ts";
import type { Description } from "./description/schema.ts";
import { connectEngine } from "./engine/provider.ts";
import { enforceInvariants } from "./invariants/enforce.ts";
import { viewOf } from "./invariants/stack.ts";
import type { Preview } from "./previews/settings.ts";
import { digestsOf, recordOf } from "./record.ts";
import { Release } from "./resources/release.ts";
import { Services } from "./resources/services.ts";
import { beforeRemoval, declareAdmission } from "./resources/stage.ts";
import { rollbackOf, toDeploy } from "./rollback.ts";
import { singleHost } from "./runtimes/single-host.ts";
import { swarm } from "./runtimes/swarm.ts";
import { OVERSIZED_SECRET, Secrets } from "./secrets/secrets.ts";
import { checkSizes } from "./sizes.ts";
import { keepState } from "./state/backend.ts";
import { addressed } from "./terraform/elements.ts";

/**
 * One environment, in a stack of your own. The stack's name is the environment's.
 *
 * @example
 * const stack = new TerraformStack(app, "production");
 * const { services } = new Deployment(stack, { domain: "example.com", app: { image: "team/app:1.4.2" } });
 */
export class Deployment extends Construct {
  readonly environment: Environment;
  readonly services: Services;
  readonly release: Release;

  /** `preview` is for `synthesize` alone. */
  constructor(scope: Construct, description: Description, preview?: Preview) {
    super(scope, "firsthop");
    const stackId = TerraformStack.of(this).node.id;
    const {
      environment,
      problems,
      missing,
      warnings = [],
    } = readDescription(stackId, withPinnedPostgres(this, toDeploy(this, description)), preview);
    if (!environment || problems.length + missing.length > 0) {
      throw new DescriptionError([...problems, ...missing]);
    }
    this.environment = environment;

    for (const warning of [...warnings, ...lostHostWarnings(environment)])
      Annotations.of(this).addWarning(warning);
    keepState(this, environment);
    const secrets = new Secrets(this, environment);
    connectEngine(this, environment);
    declareAdmission(this);
    const runtime = environment.swarm ? swarm(this, environment, environment.swarm) : singleHost(environment);
    const site = { environment, runtime };
    this.services = new Services(this, site);
    // Only where it is written out: dev's default is for removing dev, not for releasing without its files.
    this.release = new Release(
      this,
      site,
      this.services,
      mayLose({ allowDataLoss: description.allowDataLoss ?? false }, "app.volumes"),
    );
    secrets.recordVersions(this.release.switched);

    // What reviewers compare a change with, and what the commands find the host by.
    const record = new DataResource(this, "description", {
      input: recordOf(environment, rollbackOf(this)),
      // In a destroy the guards then find nothing serving, and so refuse nothing.
      dependsOn: [this.release.switched, ...this.services.guards],
      provisioners: beforeRemoval(this, "retire", {}),
    });
    if (environment.app) addressed(new TerraformOutput(this, "url", { value: environment.url }));

    // Validation is the last hook before the JSON is written: every override and aspect is in by then.
    this.node.addValidation({
      validate: () => {
        const stack = TerraformStack.of(this);
        const json = JSON.parse(JSON.stringify(stack.toTerraform()));
        stack.addOverride(`locals.${OVERSIZED_SECRET}`, checkSizes(viewOf(json, environment)));
        enforceInvariants(stack, json, environment);
        record.addOverride("input.digests", digestsOf(json));
        return [];
      },
    });
  }
}
