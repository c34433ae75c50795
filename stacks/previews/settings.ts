import { z } from "zod";
import { isWildcard } from "../../traefik/hosts.ts";
import { variables } from "../description/app-settings.ts";
import { PostgresSettings } from "../description/postgres-settings.ts";
import { command, domain, megabytes, secretName, section, whole } from "../description/values.ts";

export class PreviewSettings {
  /** A wildcard that points at the host, such as `"*.preview.example.com"`. A preview's ID takes the star's place. */
  domain = domain.refine(
    isWildcard,
    'has no star for the ID of a preview. Write it like "*.preview.example.com".',
  );
  /** How many there may be at once. @default 5 */
  max = whole(1, 100).default(5);
  /** Names of the environment's secrets that [a preview gets too](ci.md#previews). The rest are made up. @default none */
  secrets = z.array(secretName).default([]);
  /** Variables that replace or add to `app.env` and `app.secrets`. `undefined` takes one away. @default none */
  env = variables;
  /** [Fills a new preview](ci.md#previews) with sample data: a command that runs once in the app's image, after the migration. @default none */
  seed = command.optional();
  /** The most for the app, and for each worker, schedule and accessory. For Postgres too, from 128 up. @default 256 */
  memoryMb = megabytes.default(256);
  /** Whether the schedules run in a preview. @default false */
  schedules = z.boolean().default(false);
  /** Replaces `postgres`, as where an outside database has extensions. @default the environment's, with less memory */
  postgres = section(PostgresSettings).optional();
}

/** What only a preview's `Environment` has. */
export interface Preview {
  /** As it was typed, such as a pull request's number. */
  readonly id: string;
  /** The environment that it is made from. */
  readonly of: { readonly id: string; readonly name: string };
  readonly max: number;
  readonly seed?: readonly string[] | undefined;
  /** The secrets that are that environment's. All others are made up. */
  readonly borrowed: readonly string[];
}
