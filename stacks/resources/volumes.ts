import { DataResource, Volume } from "../cdktf.ts";
import { appSecrets, releaseLabels } from "../components/app.ts";
import type { FileVolume, Workload } from "../components/component.ts";
import { isFileMount } from "../components/files.ts";
import { fileVolumesOf, KINDS } from "../components/index.ts";
import { mayLose, mayLoseSomeFiles } from "../description/data-loss.ts";
import type { AppEnvironment } from "../description/environment.ts";
import { dockerName, FILE_VOLUMES, LABELS, labelsOf, type Owner } from "../names.ts";
import { labelList, releaseName, volumeName } from "../runtimes/spelling.ts";
import type { SecretFiles, VolumeUser } from "../steps.ts";
import { addressed, revisionOf } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import { onceAdmitted } from "./admission.ts";
import type { Stage } from "./stage.ts";

/** Declares the volumes, and returns a template that changes whenever one is created. */
export function declareVolumes(scope: Stage): string[] {
  return [...declareOwnVolumes(scope), ...declareFileVolumes(scope)];
}

function declareOwnVolumes(scope: Stage): string[] {
  const { environment } = scope.site;
  return KINDS.flatMap(({ role, volumes }) =>
    (volumes?.(environment) ?? []).map(({ key, used = true, guardedAs }) => {
      const volume = new Volume(scope, `volume_${key}`, {
        count: used ? 1 : 0,
        name: dockerName(environment, key),
        labels: labelList(labelsOf(environment, role)),
        lifecycle: {
          preventDestroy: guardedAs !== undefined && !mayLose(environment, guardedAs),
          ignoreChanges: ["labels"],
        },
      });
      onceAdmitted(volume).overrideLogicalId(key);
      return expression(`docker_volume.${key}[*].id`);
    }),
  );
}

/** One block for them all, even with none: prevent_destroy would go away with a block of a volume's own. */
function declareFileVolumes(scope: Stage): string[] {
  const { environment } = scope.site;
  const roles = fileVolumesOf(environment).map(({ key, holder }) => [key, holder.kind.role]);
  const volumes = new Volume(scope, FILE_VOLUMES, {
    name: dockerName(environment, expression("each.key")),
    labels: labelList(labelsOf(environment, expression("each.value"))),
    lifecycle: { preventDestroy: !mayLoseSomeFiles(environment), ignoreChanges: ["labels"] },
  });
  // CDKTF drops an empty object.
  addressed(onceAdmitted(volumes)).addOverride(
    "for_each",
    roles.length > 0 ? Object.fromEntries(roles) : expression("{}"),
  );
  return fileVolumesOf(environment).map(creationOf);
}

/** A template that is unknown, and so a change, whenever the volume is made anew. */
export function creationOf({ key }: FileVolume): string {
  return expression(`docker_volume.${FILE_VOLUMES}["${key}"].id`);
}

export function volumeUserOf(
  owner: Owner,
  image: string,
  { user, capabilities, mounts }: Workload,
): VolumeUser {
  const files = mounts.filter(isFileMount);
  return {
    image,
    user,
    setsOwners: capabilities?.some((name) => name === "CHOWN" || name === "DAC_OVERRIDE") ?? false,
    volumes: files.map(({ volume, target }) => ({ volume: dockerName(owner, volume), target })),
  };
}

/** A new volume for each set of values, made beside the serving release's and removed after it. */
export function declareSecretFiles(scope: Stage, environment: AppEnvironment): SecretFiles {
  const files = appSecrets(environment);
  const triggersReplace = { digest: revisionOf(scope, "secrets", files) };
  const values = new DataResource(scope, "secret_values", { triggersReplace });
  addressed(
    onceAdmitted(
      new Volume(scope, "secret_files", {
        name: releaseName(environment, "secrets"),
        labels: labelList({ ...releaseLabels(environment), [LABELS.secrets]: values.id }),
        lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name"] },
      }),
    ),
  );
  return { volume: volumeName(environment, "secrets"), files };
}
