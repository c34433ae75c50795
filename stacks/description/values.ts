/** The kinds of value in a description. Each error message is the cause, then the fix. */
import { z } from "zod";
import { type Duration, GENERATED_ENV, parseDuration } from "../../middleware/env.ts";
import { imageVersion, isFloating, parseImage } from "./images.ts";

export const KIT_SECRETS = [
  "VALKEY_PASSWORD",
  "POSTGRES_PASSWORD",
  "RATE_LIMIT_SECRET",
  "BETTER_AUTH_SECRET",
  "EDGE_SECRET",
  "TLS_CERTIFICATE",
  "TLS_KEY",
] as const;

const RESERVED_NAMES = new Set<string>([
  // With no Postgres, DATABASE_URL is the app's own. app-conflicts.ts refuses it otherwise.
  ...GENERATED_ENV.filter((name) => name !== "DATABASE_URL"),
  ...GENERATED_ENV.map((name) => `${name}_FILE`),
  ...KIT_SECRETS,
]);

type Fields = z.core.$ZodLooseShape;
export interface Section<Settings extends Fields> extends z.ZodObject<Settings, z.core.$strict> {}
export type Written<Settings extends Fields> = z.input<Section<Settings>>;

/** It takes a class, whose comments reach the emitted types. An object's are dropped there. */
export function section<Settings extends Fields>(Class: new () => Settings) {
  return z.strictObject({ ...new Class() }) as Section<Settings>;
}

export function matching(pattern: RegExp, expected: string) {
  return z.string().trim().regex(pattern, expected);
}

export function whole(least: number, most: number) {
  const expected = `is out of range. Use a whole number from ${least} to ${most}.`;
  return z.number().refine((value) => Number.isInteger(value) && value >= least && value <= most, expected);
}

export const text = z.string().refine((value) => !value.includes("\0"), "holds a NUL character. Remove it.");
export const filePath = z.string().min(1, "is empty. Name a path, relative to cdktf.json.");
export const port = whole(1, 65_535);
export const megabytes = whole(16, 1_048_576);

/** Written as `"30s"`; milliseconds once parsed. */
export function duration(fallback: Duration) {
  return z
    .custom<Duration>(
      (value) => (parseDuration(value) ?? Infinity) <= 730 * 86_400_000,
      'is not a duration. Write a number and a unit (ms, s, m, h or d), such as "30s", up to 730d.',
    )
    .transform((value) => parseDuration(value) as number)
    .prefault(fallback);
}

export const command = z
  .array(
    text.refine((word) => word !== "", "is empty, which Docker's provider refuses. Remove it."),
    {
      error: 'is not a command. Write it as a list, such as ["node", "migrate.js"].',
    },
  )
  .min(1, "is empty. Name a program, or leave the setting out.");

export const slug = matching(
  /^[a-z]([a-z0-9-]{0,22}[a-z0-9])?$/,
  "cannot be part of a container's name. Use up to 24 lower-case letters, digits and dashes, starting with a letter.",
);

export const variableName = z
  .string()
  .regex(/^[A-Za-z_][A-Za-z0-9_]*$/, "is not a variable's name. Use letters, digits and underscores.");

const isFree = (name: string) => !RESERVED_NAMES.has(name.toUpperCase());
const TAKEN = "is a name that firsthop generates. Remove it, or choose another name.";

export const ownVariableName = variableName.refine(isFree, TAKEN);

/** Stock images take names that no shell would, such as `discovery.type`. */
export const dottedName = z
  .string()
  .regex(
    /^[A-Za-z_][\w.-]*$/,
    "is not a variable's name. Use letters, digits, underscores, dots and dashes, starting with a letter.",
  );

export const envName = dottedName.refine(isFree, TAKEN);

export const secretName = ownVariableName.refine(
  (name) => /^[A-Z]/.test(name),
  "does not start with a capital letter, and could clash with a word of Terraform's. Write it in capitals.",
);

export const domain = z
  .string()
  .trim()
  .toLowerCase()
  .regex(
    /^(?=.{1,253}$)(\*\.)?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/,
    'is not a host name. Leave out the scheme, port and path, as in "app.example.com" or "*.example.com", and write other scripts as punycode.',
  );

export const urlPath = matching(
  /^\/[\w./~-]*(\?[\w.=&~-]*)?$/,
  'is not a plain URL path. Write it like "/healthz".',
);

export const containerPath = z
  .string()
  .trim()
  .overwrite((path) => path.replace(/(?<=.)\/$/, ""))
  .regex(/^(\/[\w.-]+)+$/, 'is not an absolute path. Write it like "/app/.cache".');

export const user = matching(/^[\w.-]+(:[\w.-]+)?$/, 'is not a user. Write it like "1000:1000".').default(
  "1000:1000",
);

export const cpus = z
  .number()
  .refine((value) => value >= 0.01 && value <= 1024, "is out of range. Use a number from 0.01 to 1024.")
  .optional();

/** Those that reach no further than the container. NET_RAW would let it pose as a neighbour. */
const CAPABILITIES = [
  ...["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "IPC_LOCK", "KILL", "NET_BIND_SERVICE"],
  ...["SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_NICE"],
];

export const capabilities = z
  .array(
    z
      .string()
      .overwrite((name) => name.trim().toUpperCase().replace(/^CAP_/, ""))
      .refine(
        (name) => CAPABILITIES.includes(name),
        `is not a capability that a container may keep. Use one of: ${CAPABILITIES.join(", ")}.`,
      ),
  )
  .default([]);

export const image = z
  .string()
  .trim()
  .superRefine((name, context) => {
    const reference = parseImage(name);
    if (!reference) {
      context.addIssue('is not an image name. Write it like "ghcr.io/team/app:1.4.2".');
    } else if (isFloating(reference)) {
      context.addIssue(
        "has a floating tag, so a deploy could not tell that it changed. Pin a version, a commit or a digest.",
      );
    }
  });

/** The config is generated for the version in the tag, so the tag must state it in full. */
export function serviceImage(example: string, accepts: (major: number) => boolean, supported: string) {
  return z
    .string()
    .trim()
    .superRefine((name, context) => {
      const version = imageVersion(name);
      if (version[0] !== undefined && !accepts(version[0])) {
        context.addIssue(
          `is major version ${version[0]}, and firsthop supports ${supported}. Use "${example}".`,
        );
      } else if (version.length < imageVersion(example).length) {
        context.addIssue(`has a floating tag. Pin the full version, as in "${example}".`);
      }
    })
    .default(example);
}
