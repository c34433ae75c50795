/** Two environments with one state would each plan to replace the other's volumes. */

import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Environment } from "../description/environment.ts";
import type { Problem } from "../description/problems.ts";
import { defaultStateFile } from "../secrets/files.ts";

/** The settings that say which state a backend opens, with their defaults. Any other backend goes by all of its own. */
const LOCATION: Readonly<Record<string, Readonly<Record<string, unknown>>>> = {
  pg: { conn_str: null, schema_name: "terraform_remote_state" },
  s3: { endpoint: null, endpoints: null, bucket: null, key: null },
  gcs: { bucket: null, prefix: null },
  azurerm: { storage_account_name: null, container_name: null, key: null },
  http: { address: null },
};

/** Equal for two backends that open the same state. Undefined for the host. */
export function stateLocation({ id, backend }: Pick<Environment, "id" | "backend">): unknown {
  const [type, settings = {}] = Object.entries(backend ?? {})[0] ?? [];
  if (!type) return undefined;
  if (type === "local") return [type, posix.normalize(String(settings.path ?? defaultStateFile(id)))];
  const defaults = LOCATION[type];
  return [type, defaults ? Object.entries(defaults).map(([key, value]) => settings[key] ?? value) : settings];
}

export function* sharedStates(environments: readonly Environment[]): Generator<Problem> {
  for (const [index, later] of environments.entries()) {
    const isSame = (other: Environment) => isDeepStrictEqual(stateLocation(other), stateLocation(later));
    const earlier = later.backend && environments.slice(0, index).find(isSame);
    if (!earlier) continue;
    const own = later.backend?.pg ? `schema_name: "${later.id.replaceAll("-", "_")}"` : "a key or a path";
    yield {
      path: `${later.id}.backend`,
      message: `It opens the same state as that of ${earlier.id}, so each would replace the other's data. Give it its own, with ${own}, or remove it to keep the state on the host.`,
    };
  }
}
