import { z } from "zod";
import { variables } from "../description/app-settings.ts";
import { DEFAULT_IMAGES } from "../description/images.ts";
import { duration, image, type Section, secretName, section, whole } from "../description/values.ts";
import { cron } from "../schedules/settings.ts";

/** The secret that encrypts the repository. */
export const BACKUP_PASSWORD = "BACKUP_PASSWORD";

const EXAMPLE = '"s3:https://s3.example.com/bucket"';

/** restic's other kinds need a key file or another program, or would be on the host itself. */
const repository = z
  .string()
  .trim()
  .overwrite((address) => address.replace(/^\w+:/, (kind) => kind.toLowerCase()))
  .refine(
    (address) => /^(s3|b2|azure|swift|rest):(?!\/\/)[^\s\0]+$/.test(address),
    `is not an off-site restic repository. Start with s3:, b2:, azure:, swift: or rest:, as in ${EXAMPLE}.`,
  );

const count = (least: number) => whole(least, 10_000);

export class KeepSettings {
  /** The newest backups. @default 10 */
  last = count(1).default(10);
  /** The last backup of each of so many hours that have one. @default 48 */
  hourly = count(0).default(48);
  /** Likewise for days. @default 14 */
  daily = count(0).default(14);
  /** Likewise for weeks. @default 8 */
  weekly = count(0).default(8);
  /** Likewise for months. @default 12 */
  monthly = count(0).default(12);
}

export class BackupSettings {
  /** [When one is taken](workers.md#when-it-runs), in UTC. @default "17 * * * *" */
  cron = cron.default("17 * * * *");
  /** [Where each is copied to](backups.md#a-copy-off-the-host), such as `"s3:https://s3.example.com/bucket"`. @default none; they stay on the host */
  repository = repository.optional();
  /** Names of the secrets that open the bucket. Only the backups get them. @default none */
  secrets = z.array(secretName).default([]);
  /** Plain variables for restic, and `{ from: "secrets.NAME" }` for a secret under another name. @default none */
  env = variables;
  /** [Which backups are kept](backups.md#what-is-kept). One that any of these asks for stays. */
  keep = section(KeepSettings).prefault({});
  /** How far back Postgres can be [restored to any moment](backups.md#postgres-to-the-second), or `false` to keep no write-ahead log. @default "7d" */
  pointInTime = z.union([z.literal(false), duration("7d")]).prefault("7d");
  /** restic 0.18 or later, with `sh`. @default "restic/restic:0.18.1" */
  image = image.default(DEFAULT_IMAGES.restic);
  /** For restic, with no swap. Raise it for a repository of terabytes. @default 384 */
  memoryMb = whole(192, 1_048_576).default(384);
  /** For one backup to end. Then it is stopped. @default "6h" */
  timeout = duration("6h");
}

export type Backups = z.output<Section<BackupSettings>>;

export class AgentSettings {
  /** Node 22.18 or later, with `sh`. @default "node:22.22.3-alpine" */
  image = image.default(DEFAULT_IMAGES.node);
}

/** On, unless the host keeps nothing or the environment is a developer's own. A repository turns them on there too. */
export function backupsFor(
  written: Backups | false | undefined,
  { isDev, hasData }: { isDev: boolean; hasData: boolean },
): Backups | undefined {
  const backups = written ?? section(BackupSettings).parse({});
  return backups && (backups.repository || (hasData && !isDev)) ? backups : undefined;
}
