/** What firsthop calls the things it creates. Volumes hold users' data, so these names never change. */
import { createHash } from "node:crypto";

export const LABELS = {
  environment: "firsthop.environment",
  role: "firsthop.role",
  /** Tells apart environments of the same name from different projects on one engine. */
  name: "firsthop.name",
  release: "firsthop.release",
  /** On a volume of secret files: a random ID that changes with them. */
  secrets: "firsthop.secrets",
  /** On a container that holds on to an anonymous volume: the container that wrote to it. */
  keptFrom: "firsthop.kept-from",
  /** On a container that runs in place of one of Terraform's: that one's ID. */
  template: "firsthop.template",
} as const;

export type Role =
  | ("edge" | "app" | "worker" | "valkey" | "postgres" | "task" | "tools" | "accessory" | "schedule")
  | ("agent" | "assets");
export type NetworkKey = "public" | "app" | "data" | "metrics" | "outbound" | "accessories";
/** A volume that the description names, as in `app_uploads`. No environment's name has an underscore. */
export type FileVolumeKey = `${string}_${string}`;
export type VolumeKey =
  | ("routes" | "certificates" | "valkey" | "postgres" | "tools" | "secrets" | "settled" | "schedules")
  | ("backup" | "programs" | "alerts" | "assets" | `pipes-${string}`)
  | FileVolumeKey;
/** On a swarm: the nodes that run Traefik, or the one that holds the volumes with data. */
export type Place = "edge" | "data";

export interface Mount<Name = VolumeKey> {
  readonly volume: Name;
  readonly target: string;
  readonly readOnly?: boolean;
  /** For a task: keeps Docker from giving an empty volume the files and the owner of the image's folder. */
  readonly noCopy?: boolean;
}

/** The resource that has every volume that the description names, by key. */
export const FILE_VOLUMES = "files";

export interface Owner {
  readonly id: string;
  readonly name: string;
  /** The name of the environment whose edge serves it. Absent where it has its own. */
  readonly join?: string | undefined;
}

/** The one network of a guest's that the edge is on. */
export const guestNetwork = (name: string) => `${name}-app`;

export function labelsOf({ id, name }: Owner, role: string): Record<string, string> {
  return { [LABELS.environment]: id, [LABELS.name]: name, [LABELS.role]: role };
}

export function dockerName({ name }: Owner, key: string): string {
  return `${name}-${key}`;
}

/** A deploy cannot change a network's kind under one name, so each kind has names of its own. */
export function networkName(
  owner: Owner & { readonly swarm?: { encrypted: boolean } },
  key: NetworkKey,
): string {
  return dockerName(owner, owner.swarm ? `${owner.swarm.encrypted ? "ipsec" : "overlay"}-${key}` : key);
}

export function nodeLabel({ name }: Owner, place: Place): string {
  return `firsthop.${name}.${place}`;
}

export function nodeConstraint(owner: Owner, place: Place): string {
  return `node.labels.${nodeLabel(owner, place)}==true`;
}

/** In a service's environment; changes whenever anything about the service does. */
export const REVISION_VARIABLE = "FIRSTHOP_REVISION";

/** Engines before 27 do not pick one themselves. */
export function privateIpv6Subnet(seed: string): string {
  const hash = createHash("sha256").update(seed).digest("hex");
  return `fd${hash.slice(0, 2)}:1${hash.slice(2, 5)}:1${hash.slice(5, 8)}:1${hash.slice(8, 11)}::/64`;
}
