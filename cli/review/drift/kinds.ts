/** What `--repair` does about a kind of drift: replace the container, apply again, or leave it to a person. */
export type Remedy = "replace" | "apply" | "none";

export const SWARM_KINDS = {
  "service-missing": "replace",
  "service-replaced": "replace",
  replicas: "replace",
  placement: "replace",
  "stray-service": "apply",
  "node-label": "apply",
  "foreign-service": "none",
} as const satisfies Record<string, Remedy>;

/** Scripts match on these names, so they never change. */
export const KINDS = {
  "container-missing": "replace",
  "container-stopped": "replace",
  "container-paused": "replace",
  "container-unhealthy": "replace",
  "container-renamed": "replace",
  "container-replaced": "replace",
  "container-files": "replace",
  image: "replace",
  command: "replace",
  env: "replace",
  labels: "replace",
  "published-ports": "replace",
  mounts: "replace",
  user: "replace",
  privileges: "replace",
  "writable-root": "replace",
  "resource-limits": "replace",
  "restart-policy": "replace",
  "health-check": "replace",
  logging: "replace",
  "name-resolution": "replace",
  "network-attached": "replace",
  "network-detached": "replace",
  "network-alias": "replace",
  "valkey-config": "replace",
  "valkey-acl": "replace",
  "postgres-config": "replace",
  "postgres-access": "replace",
  "postgres-role": "replace",
  "not-answering": "replace",
  "postgres-extension": "apply",
  "network-missing": "apply",
  "network-replaced": "apply",
  "volume-missing": "apply",
  "image-retagged": "apply",
  "stray-container": "apply",
  "routes-file": "apply",
  "routes-extra-file": "apply",
  "routes-served": "apply",
  "foreign-container": "none",
  "foreign-mount": "none",
  certificate: "none",
  "unfinished-deploy": "none",
  ...SWARM_KINDS,
} as const satisfies Record<string, Remedy>;

export type Kind = keyof typeof KINDS;

export interface Mismatch {
  readonly kind: Kind;
  /** Which setting, file or member. */
  readonly what: string;
  readonly expected: string;
  readonly actual: string;
  /** Its kind's, unless the judgement knows better. */
  readonly remedy: Remedy;
}

export interface Drift extends Mismatch {
  /** The name on the engine. */
  readonly subject: string;
  /** The address in Terraform's state, if it has one. */
  readonly resource?: string;
}

export function mismatch(kind: Kind, what: string, expected: unknown, actual: unknown): Mismatch {
  return { kind, what, expected: shown(expected), actual: shown(actual), remedy: KINDS[kind] };
}

function shown(value: unknown): string {
  if (Array.isArray(value)) return value.map(shown).join(", ") || "none";
  if (value === undefined || value === null || value === "") return "none";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}
