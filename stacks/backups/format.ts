/** The files of a backup, in a folder and in a repository alike. */
export const MANIFEST_FILE = "manifest.json";

/** Format 2 added volumes, and 3 the roles' rights and further databases. All three are read. */
export const MANIFEST_VERSION = 3;

/** In the order they are copied: Valkey first, so that the rows a queued job names are in the dump. */
export const FILES = { valkey: "valkey.rdb", postgres: "postgres.dump", certificates: "acme.json" } as const;
export type Part = keyof typeof FILES;
export const PARTS = Object.keys(FILES) as Part[];

/** The dump of a database other than the app's. The manifest lists their names in this order, from 1. */
export const databaseFile = (number: number | string) => `postgres.${number}.dump`;

/** A volume is known by its place in the description: `app.volumes.uploads`. */
export const volumeFile = (setting: string) => `${setting}.tar`;

/**
 * In a repository each file is one restic snapshot, and the manifest's comes last. Their tags name the environment,
 * and the run: its start in seconds, a dash, and the ID of the host that took it.
 */
export const TAGS = { owner: "of:", run: "run:" } as const;
