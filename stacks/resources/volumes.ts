import { DataResource, Volume } from "../cdktf.ts";
import { appSecrets, releaseLabels } from "../components/app.ts";
import { KINDS } from "../components/index.ts";
import { dockerName, LABELS, labelsOf } from "../names.ts";
import { labelList, releaseName, volumeName } from "../runtimes/spelling.ts";
import type { SecretFiles } from "../steps.ts";
import { addressed, revisionOf } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import type { Stage } from "./stage.ts";

/** Declares the volumes, and returns a template that changes whenever one is created. */
export function declareVolumes(scope: Stage): string[] {
  const { environment } = scope.site;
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
export function declareSecretFiles(scope: Stage): SecretFiles {
  const { environment } = scope.site;
  const files = appSecrets(environment);
  const triggersReplace = { digest: revisionOf(scope, "secrets", files) };
  const values = new DataResource(scope, "secret_values", { triggersReplace });
  addressed(
    new Volume(scope, "secret_files", {
      name: releaseName(environment, "secrets"),
      labels: labelList({ ...releaseLabels(environment), [LABELS.secrets]: values.id }),
      lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name"] },
    }),
  );
  return { volume: volumeName(environment, "secrets"), files };
}
