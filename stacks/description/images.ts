export interface ImageReference {
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

const REFERENCE =
  /^(?<repository>(?:[A-Za-z0-9.-]+(?::\d+)?\/)?[a-z0-9][a-z0-9._/-]*)(?::(?<tag>\w[\w.-]{0,127}))?(?:@(?<digest>sha256:[0-9a-f]{64}))?$/;

export function parseImage(name: string): ImageReference | undefined {
  return REFERENCE.exec(name)?.groups as ImageReference | undefined;
}

/** `valkey:9.1.2-alpine` gives `[9, 1, 2]`, and a tag that names no version gives `[]`. */
export function imageVersion(name: string): number[] {
  const version = /^v?(\d+(?:\.\d+)*)(?:$|-)/.exec(parseImage(name)?.tag ?? "")?.[1];
  return version?.split(".").map(Number) ?? [];
}

/** A tag that publishers move: it names no version, date or commit. */
export function isFloating({ tag, digest }: ImageReference): boolean {
  if (digest) return false;
  return !tag || /(^|[-_.])latest($|[-_.])/i.test(tag) || !/\d|[0-9a-f]{7}/.test(tag);
}

export const DEFAULT_IMAGES = {
  traefik: "traefik:v3.7.20",
  valkey: "valkey/valkey:9.1.2-alpine",
  postgres: "postgres:18.6-alpine",
  busybox: "busybox:1.37.0-musl",
  node: "node:22.22.3-alpine",
  restic: "restic/restic:0.18.1",
} as const;

export const DOCKER_HUB = "docker.io";
/** The name that `docker login` and the engine know Docker Hub's login by. */
export const HUB_LOGIN_SERVER = "https://index.docker.io/v1/";
export const HUB_NAMES = [
  DOCKER_HUB,
  "index.docker.io",
  "registry-1.docker.io",
  "registry.hub.docker.com",
  "hub.docker.com",
];

/** One name for all the ways to write a registry. */
export function canonicalRegistry(address: string): string {
  const host = address.replace(/^https?:\/\/|\/.*$/g, "").toLowerCase();
  return HUB_NAMES.includes(host) ? DOCKER_HUB : host;
}

export function loginServerOf(address: string): string {
  return canonicalRegistry(address) === DOCKER_HUB ? HUB_LOGIN_SERVER : address;
}

/** The registry as an image's name spells it, if it does. */
export function registryIn(image: string): string | undefined {
  return /^(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1];
}

export function registryOf(image: string): string {
  return canonicalRegistry(registryIn(image) ?? DOCKER_HUB);
}

/** Docker's official images, and Valkey's and restic's. */
export function isKnownPublic(image: string): boolean {
  const path = image.slice((registryIn(image)?.length ?? -1) + 1);
  return registryOf(image) === DOCKER_HUB && /^(library\/|valkey\/|restic\/|[^/]*$)/.test(path);
}

/** The entry of `registries` that an image is pulled with. */
export function registryFor<Entry extends { readonly address: string }>(
  registries: readonly Entry[],
  image: string,
): Entry | undefined {
  return registries.find(({ address }) => canonicalRegistry(address) === registryOf(image));
}
