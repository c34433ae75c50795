import { z } from "zod";
import {
  type Digest,
  databaseFile,
  FILES,
  MANIFEST_FILE,
  MANIFEST_VERSION,
  PARTS,
  type Part,
  volumeFile,
} from "../../agent/backups/format.ts";
import { Failure } from "../terminal/failure.ts";

const VOLUME = /^([a-z0-9-]+\.)+volumes\.[a-z0-9-]+$/;
export const isVolumeFile = (file: string) => file.endsWith(".tar") && VOLUME.test(file.slice(0, -4));

const digest = z.object({ bytes: z.int().positive(), sha256: z.string().regex(/^[0-9a-f]{64}$/) });

const usage = z.object({ bytes: z.int(), inodes: z.int() });

const manifestSchema = z
  .object({
    version: z.int().min(1).max(MANIFEST_VERSION),
    environment: z.string().regex(/^[\w-]+$/),
    takenAt: z.iso.datetime(),
    parts: z.strictObject({
      valkey: digest.optional(),
      postgres: digest
        .extend({
          major: z.int().positive(),
          roles: z.array(z.string()),
          /** SQL that gives the roles their attributes, memberships and settings. */
          globals: z.string().optional(),
          databases: z.array(digest.extend({ name: z.string() })).optional(),
        })
        .optional(),
      certificates: digest.extend({ domains: z.array(z.string()) }).optional(),
    }),
    volumes: z.record(z.string().regex(VOLUME), digest.extend({ tree: usage.optional() })).optional(),
  })
  .refine(({ parts, volumes }) => Object.keys({ ...parts, ...volumes }).length > 0, { path: ["parts"] });

export type Manifest = z.output<typeof manifestSchema> & {
  /** Not stored: the moment that the write-ahead log brings Postgres to. */
  readonly replayedTo?: string;
};
export type Entry<Name extends Part> = NonNullable<Manifest["parts"][Name]>;

/** The manifest, or what is wrong with it. */
export function parseManifest(text: string): Manifest | string {
  let json: { version?: unknown } | null;
  try {
    json = JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch {
    return `${MANIFEST_FILE} is not JSON`;
  }
  if (typeof json?.version === "number" && json.version > MANIFEST_VERSION) {
    throw new Failure(
      `The backup is in format ${json.version}, and this firsthop reads ${MANIFEST_VERSION}. Upgrade it.`,
    );
  }
  const { data, error } = manifestSchema.safeParse(json);
  return data ?? `${MANIFEST_FILE} has a bad ${JSON.stringify(error?.issues[0]?.path.join("."))}`;
}

export function partsOf({ parts }: Manifest): Part[] {
  return PARTS.filter((part) => parts[part]);
}

export function volumesOf({ volumes = {} }: Manifest): string[] {
  return Object.keys(volumes);
}

/** The files that hold these parts and volumes, which the manifest must have. */
export function filesOf(
  manifest: Manifest,
  parts: readonly Part[] = partsOf(manifest),
  volumes: readonly string[] = volumesOf(manifest),
): [file: string, digest: Digest][] {
  const databases = (parts.includes("postgres") && manifest.parts.postgres?.databases) || [];
  return [
    ...parts.map((part) => [FILES[part], manifest.parts[part]]),
    ...databases.map((each, index) => [databaseFile(index + 1), each]),
    ...volumes.map((setting) => [volumeFile(setting), manifest.volumes?.[setting]]),
  ] as [string, Digest][];
}

/** The value of `--only`. Which volumes its other words mean depends on the description or the backup. */
export interface Only {
  readonly parts: readonly Part[];
  readonly volumes: readonly string[];
}

export function parseOnly(list: string | undefined): Only | undefined {
  if (list === undefined) return undefined;
  const words = list
    .toLowerCase()
    .split(",")
    .map((word) => word.trim());
  return {
    parts: PARTS.filter((part) => words.includes(part)),
    volumes: words.filter((word) => !Object.hasOwn(FILES, word)),
  };
}

export function titleOf({ environment, takenAt, replayedTo }: Manifest): string {
  if (replayedTo === takenAt) return `write-ahead log of ${environment} up to ${replayedTo}`;
  return `backup of ${environment} from ${takenAt}${replayedTo ? `, with Postgres's log up to ${replayedTo}` : ""}`;
}
