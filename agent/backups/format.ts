/** The files of a backup, in a folder and in a repository alike. */
import { PATHS } from "../config.ts";

export const MANIFEST_FILE = "manifest.json";

/** Format 2 added volumes, and 3 the roles' rights, further databases and trees. All three are read. */
export const MANIFEST_VERSION = 3;

/** In the order they are copied: Valkey first, so that the rows a queued job names are in the dump. */
export const FILES = { valkey: "valkey.rdb", postgres: "postgres.dump", certificates: "acme.json" } as const;
export type Part = keyof typeof FILES;
export const PARTS = Object.keys(FILES) as Part[];

/** The dump of a database other than the app's. The manifest lists their names in this order, from 1. */
export const databaseFile = (number: number) => `postgres.${number}.dump`;

/** A volume is known by its place in the description: `app.volumes.uploads`. */
export const volumeFile = (setting: string) => `${setting}.tar`;

/**
 * In a repository a volume's files are a tree of restic's own, so that restic reads only those that changed. Its tar is
 * unpacked over that, and has only the top folder and the copies of SQLite databases that were being written to.
 */
export const volumeTree = (setting: string) => `${PATHS.volumes.slice(1)}/${setting}`;

/** Where the agent has the volume mounted. */
export const volumeRoot = (setting: string) => `/${volumeTree(setting)}`;

/**
 * In a repository each file or tree is in one restic snapshot, and the manifest's comes last. Their tags name the
 * environment, and the run: its start in seconds, a dash, and the ID of the host that took it.
 */
export const TAGS = { owner: "of:", run: "run:" } as const;

export interface Digest {
  readonly bytes: number;
  readonly sha256: string;
}

/** What files take on a disk, in whole blocks. */
export interface Usage {
  readonly bytes: number;
  readonly inodes: number;
}

export interface VolumeEntry extends Digest {
  readonly tree?: Usage | undefined;
}
