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
} as const;
