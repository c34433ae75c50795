import { type Construct, DataResource, Volume } from "../cdktf.ts";
import { appSecrets, releaseLabels } from "../components/app.ts";
import { KINDS } from "../components/index.ts";
import type { Environment } from "../description/environment.ts";
import { dockerName, LABELS, labelsOf } from "../names.ts";
import { labelList, releaseName, volumeName } from "../runtimes/spelling.ts";
import type { SecretFiles } from "../steps.ts";
import { addressed, local } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";

/** Declares the volumes, and returns a template that changes whenever one is created. */
export function declareVolumes(scope: Construct, environment: Environment): string[] {
  return KINDS.flatMap(({ role, data, volumes }) =>
    (volumes?.(environment) ?? []).map(({ key, used = true }) => {
      new Volume(scope, `volume_${key}`, {
        count: used ? 1 : 0,
        name: dockerName(environment, key),
        labels: labelList(labelsOf(environment, role)),
        lifecycle: {
          preventDestroy: data !== undefined && !environment.allowDataLoss,
          ignoreChanges: ["labels"],
        },
      }).overrideLogicalId(key);
      return expression(`docker_volume.${key}[*].id`);
    }),
  );
}

/** A new volume for each set of values, made beside the serving release's and removed after it. */
export function declareSecretFiles(scope: Construct, environment: Environment): SecretFiles {
  const files = appSecrets(environment);
  const values = addressed(
    new DataResource(scope, "secret_values", {
      triggersReplace: { digest: expression(`sha256(jsonencode(${local(scope, "spec_secrets", files)}))`) },
    }),
  );
  addressed(
    new Volume(scope, "secret_files", {
      name: releaseName(environment, "secrets"),
      labels: labelList({ ...releaseLabels(environment), [LABELS.secrets]: values.id }),
      lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name"] },
    }),
  );
  return { volume: volumeName(environment, "secrets"), files };
}
