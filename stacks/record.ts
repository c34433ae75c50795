/** The description as a stack records it, in its JSON and so in its state. */
import { hash } from "node:crypto";
import type { Environment } from "./description/environment.ts";
import { withNewDefaults } from "./description/recorded-defaults.ts";
import type { Rollback } from "./rollback.ts";
import { STEP_VARIABLE } from "./steps.ts";
import { graphOf, isResource } from "./terraform/graph.ts";
import { isObject, literal } from "./terraform/templates.ts";

export const RECORD_VERSION = 1;

export const RECORD_ADDRESS = "terraform_data.description";
/** The context key by which the commands get a stack that breaks an invariant, to report on it. */
export const REPORT_ONLY = "firsthop:reportOnly";

export interface DescriptionRecord {
  readonly version: number;
  readonly environment: string;
  /** By address, so that undeployed overrides can be found without secrets or a plan. */
  readonly digests?: Readonly<Record<string, string>>;
  /** Set while the host runs an earlier image than the code's. */
  readonly rollback?: Rollback;
}

const UNPORTABLE = ["//", "interpreter", "ssh_opts", STEP_VARIABLE];

/** A stack's blocks by address, less what differs between machines and between output folders. */
export function portableBlocks(json: Readonly<Record<string, unknown>>): Map<string, unknown> {
  const blocks = [...graphOf(json)].filter(([address]) => address !== RECORD_ADDRESS);
  return new Map(blocks.map(([address, block]) => [address, portable(block)]));
}

function portable(value: unknown): unknown {
  if (typeof value === "string") return value.replace(/(?<=^|")(\.\.(\/|$))+/g, "");
  if (Array.isArray(value)) return value.map(portable);
  if (!isObject(value)) return value;
  const keys = Object.keys(value).filter((key) => !UNPORTABLE.includes(key) && value[key] !== undefined);
  return Object.fromEntries(keys.sort().map((key) => [key, portable(value[key])]));
}

export function digestsOf(json: Readonly<Record<string, unknown>>): Record<string, string> {
  const digest = (block: unknown) => hash("sha256", JSON.stringify([block])).slice(0, 16);
  const deployed = [...portableBlocks(json)].filter(
    ([address]) => isResource(address) || /^(module\.|local\.(?!secret_))/.test(address),
  );
  return Object.fromEntries(deployed.map(([address, block]) => [address, digest(block)]));
}

/** Undoes `literal`, for readers of synthesized JSON. */
export function plainText(template: string): string {
  const encoded = /^\$\{base64decode\("([^"]*)"\)\}$/.exec(template)?.[1];
  return encoded === undefined ? template : Buffer.from(encoded, "base64").toString();
}

export function recordOf(environment: Environment, rollback?: Rollback): DescriptionRecord {
  return {
    version: RECORD_VERSION,
    environment: literal(JSON.stringify({ ...environment, ...(!environment.app && { isEdgeOnly: true }) })),
    ...(rollback && { rollback: { image: rollback.image, release: literal(rollback.release) } }),
  };
}

export function readRecord({ version, environment }: DescriptionRecord): Environment {
  if (version !== RECORD_VERSION) {
    throw new Error(
      `The description was recorded in format ${version}, and this firsthop reads ${RECORD_VERSION}. Upgrade it.`,
    );
  }
  return withNewDefaults(JSON.parse(plainText(environment)));
}
