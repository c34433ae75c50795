/** What `{ from: … }` can name. */
import { z } from "zod";
import { secretName } from "./values.ts";

const STORES = ["postgres", "valkey"] as const;
const PUBLIC_PARTS = ["host", "port", "user", "database"] as const;
const SECRET_PARTS = ["password", "url"] as const;
const OWN_SECRET = "secrets.";

export type StoreName = (typeof STORES)[number];
export type StorePart = (typeof PUBLIC_PARTS | typeof SECRET_PARTS)[number];
export type PublicReference = "url" | "domain" | `${StoreName}.${(typeof PUBLIC_PARTS)[number]}`;
export type Reference = PublicReference | `${StoreName}.${StorePart}` | `secrets.${string}`;

const ofStores = (parts: readonly string[]) =>
  STORES.flatMap((store) => parts.map((part) => `${store}.${part}`));
const PUBLIC = ["url", "domain", ...ofStores(PUBLIC_PARTS)];

export const isPublic = (from: unknown) => PUBLIC.includes(from as string);

/** The name in `secrets.NAME`. */
export function ownSecretIn(from: string): string | undefined {
  return from.startsWith(OWN_SECRET) ? from.slice(OWN_SECRET.length) : undefined;
}

export function storePartIn(from: string): [StoreName, StorePart] | undefined {
  return ofStores([...PUBLIC_PARTS, ...SECRET_PARTS]).includes(from)
    ? (from.split(".") as [StoreName, StorePart])
    : undefined;
}

/** The references among variables, each with its variable's name. */
export function referencesIn(
  variables: Readonly<Record<string, string | { readonly from: Reference } | undefined>>,
): [name: string, from: Reference][] {
  return Object.entries(variables).flatMap(([name, value]) =>
    typeof value === "object" ? [[name, value.from]] : [],
  );
}

const isKnown = (from: unknown) =>
  typeof from === "string" &&
  (isPublic(from) || storePartIn(from) !== undefined || secretName.safeParse(ownSecretIn(from)).success);

const UNKNOWN = `is nothing that firsthop knows. Use url, domain, secrets.NAME for a secret of your own, or postgres. or valkey. and one of: ${[...PUBLIC_PARTS, ...SECRET_PARTS].join(", ")}.`;

export const reference = z.custom<Reference>(isKnown, UNKNOWN);

export const publicReference = z
  .custom<PublicReference>(isKnown, UNKNOWN)
  .refine(isPublic, "is a secret, and a build argument stays in the image's history. Use app.build.secrets.");
