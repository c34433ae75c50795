/** The files of a backup, in a folder and in a repository alike. */
export const MANIFEST_FILE = "manifest.json";

/** Only a backup with volumes is in format 2. A firsthop that reads 1 would pass over them, and can restore the rest. */
export const VERSIONS = { plain: 1, withVolumes: 2 } as const;

/** In the order they are copied: Valkey first, so that the rows a queued job names are in the dump. */
export const FILES = { valkey: "valkey.rdb", postgres: "postgres.dump", certificates: "acme.json" } as const;
export type Part = keyof typeof FILES;
export const PARTS = Object.keys(FILES) as Part[];

/** A volume is known by its place in the description: `app.volumes.uploads`. */
export const volumeFile = (setting: string) => `${setting}.tar`;

/**
 * In a repository each file is one restic snapshot, and the manifest's comes last. Their tags name the environment,
 * and the run: its start in seconds, a dash, and the ID of the host that took it.
 */
export const TAGS = { owner: "of:", run: "run:" } as const;
