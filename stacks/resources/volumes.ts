import { type Construct, Volume } from "../cdktf.ts";
import type { Environment } from "../description/environment.ts";
import { expression } from "../hcl.ts";
import { dockerName, labelsOf, type Role, type VolumeKey } from "../names.ts";
import { labelList } from "../runtimes/spelling.ts";
import type { SETTLED_VOLUME } from "../steps.ts";

/** Declares the volumes, and returns a template that changes whenever one is created. */
export function declareVolumes(scope: Construct, environment: Environment): string[] {
  const { app, valkey, postgres, tls, allowDataLoss } = environment;
  const volumes: Record<
    VolumeKey | typeof SETTLED_VOLUME,
    { role: Role; used: boolean; holdsData?: boolean }
  > = {
    routes: { role: "edge", used: true },
    certificates: { role: "edge", used: tls !== false && tls.certificate === "acme" },
    settled: { role: "task", used: true },
    tools: { role: "app", used: true },
    secrets: { role: "app", used: app.secretsAsFiles },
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
