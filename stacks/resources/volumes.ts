import { type Construct, DataResource, Volume } from "../cdktf.ts";
import { appSecrets } from "../components/app.ts";
import type { Environment } from "../description/environment.ts";
import { dockerName, LABELS, labelsOf, type Role, type VolumeKey } from "../names.ts";
import { labelList, releaseName, volumeName } from "../runtimes/spelling.ts";
import type { SETTLED_VOLUME, SecretFiles } from "../steps.ts";
import { addressed, local } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";

/** Declares the volumes, and returns a template that changes whenever one is created. */
export function declareVolumes(scope: Construct, environment: Environment): string[] {
  const { valkey, postgres, tls, allowDataLoss } = environment;
  const volumes: Record<
    VolumeKey | typeof SETTLED_VOLUME,
    { role: Role; used: boolean; holdsData?: boolean }
  > = {
    routes: { role: "edge", used: true },
    certificates: { role: "edge", used: tls !== false && tls.certificate === "acme" },
    settled: { role: "task", used: true },
    tools: { role: "app", used: true },
    // Version 0.1.0 kept every release's secret files here. The block has it removed after their containers.
    secrets: { role: "app", used: false },
    valkey: { role: "valkey", used: typeof valkey === "object", holdsData: true },
    postgres: { role: "postgres", used: typeof postgres === "object", holdsData: true },
  };
  return Object.entries(volumes).map(([key, { role, used, holdsData }]) => {
    // An unused volume keeps its block, because prevent_destroy goes away with the block.
    new Volume(scope, `volume_${key}`, {
      count: used ? 1 : 0,
      name: dockerName(environment, key),
      labels: labelList(labelsOf(environment, role)),
      lifecycle: { preventDestroy: holdsData === true && !allowDataLoss, ignoreChanges: ["labels"] },
    }).overrideLogicalId(key);
    return expression(`docker_volume.${key}[*].id`);
  });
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
      labels: labelList({ ...labelsOf(environment, "app"), [LABELS.secrets]: values.id }),
      lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name"] },
    }),
  );
  return { volume: volumeName(environment, "secrets"), files };
}
