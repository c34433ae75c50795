import { z } from "zod";
import type { Kind } from "../../stacks/components/component.ts";
import { KINDS } from "../../stacks/components/index.ts";
import { Failure } from "../terminal/failure.ts";

export const MANIFEST_FILE = "manifest.json";
export const MANIFEST_VERSION = 1;

/** In the order they are copied: Valkey first, so that the rows a queued job names are in the dump. */
export const FILES = { valkey: "valkey.rdb", postgres: "postgres.dump", certificates: "acme.json" } as const;
export type Part = keyof typeof FILES;
export const PARTS = Object.keys(FILES) as Part[];

const digest = z.object({ bytes: z.int().positive(), sha256: z.string().regex(/^[0-9a-f]{64}$/) });

const manifestSchema = z.object({
  version: z.literal(MANIFEST_VERSION),
  environment: z.string().regex(/^[\w-]+$/),
  takenAt: z.iso.datetime(),
  parts: z
    .strictObject({
      valkey: digest.optional(),
      postgres: digest.extend({ major: z.int().positive(), roles: z.array(z.string()) }).optional(),
      certificates: digest.extend({ domains: z.array(z.string()) }).optional(),
    })
    .refine((parts) => Object.keys(parts).length > 0, "names nothing"),
});

export type Digest = z.output<typeof digest>;
export type Manifest = z.output<typeof manifestSchema>;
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

export function kindHolding(part: Part): Kind {
  return KINDS.find(({ backup }) => backup?.part === part) as Kind;
}

export function partsOf({ parts }: Manifest): Part[] {
  return PARTS.filter((part) => parts[part]);
}

/** Reads the value of `--only`. */
export function parseParts(list: string | undefined): Part[] | undefined {
  if (list === undefined) return undefined;
  const names = list
    .toLowerCase()
    .split(",")
    .map((name) => name.trim());
  const unknown = names.find((name) => !Object.hasOwn(FILES, name));
  if (unknown !== undefined)
    throw new Failure(`--only has "${unknown}", which is no part of a backup. Use: ${PARTS.join(", ")}.`);
  return PARTS.filter((part) => names.includes(part));
}
