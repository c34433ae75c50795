/** The description as a stack records it, in its JSON and so in its state. */
import type { Environment } from "./description/environment.ts";

export const RECORD_VERSION = 1;

export interface DescriptionRecord {
  readonly version: number;
  readonly environment: string;
}

/** Undoes `literal`, for readers of synthesized JSON. */
export function plainText(template: string): string {
  const encoded = /^\$\{base64decode\("([^"]*)"\)\}$/.exec(template)?.[1];
  return encoded === undefined ? template : Buffer.from(encoded, "base64").toString();
}

export function readRecord({ version, environment }: DescriptionRecord): Environment {
  if (version !== RECORD_VERSION) {
    throw new Error(
      `The description was recorded in format ${version}, and this firsthop reads ${RECORD_VERSION}. Upgrade it.`,
    );
  }
  return JSON.parse(plainText(environment));
}
