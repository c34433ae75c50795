/** What `allowDataLoss` can name, and whether it does. */

import { z } from "zod";
import { matching } from "./values.ts";

const NAME =
  /^(postgres|valkey|certificates|engine|domain|name|backups(\.(keep|cron|repository))?|app\.(user|volumes(\.[a-z0-9-]+)?)|accessories\.[a-z0-9-]+(\.volumes(\.[a-z0-9-]+)?)?|secrets\.\w+)$/;

export const allowDataLoss = z.union([
  z.boolean(),
  z.array(
    matching(
      NAME,
      'is nothing that a deploy can lose. Use the name that the plan gives, such as "postgres", "backups.keep" or "app.volumes.uploads".',
    ),
  ),
]);

/** One way in which a deploy endangers data. */
export interface DataRisk {
  /** What `allowDataLoss` calls it. Absent where the deploy looks at the data, and stops by itself. */
  readonly name?: string;
  /** In Markdown. */
  readonly text: string;
  /** The loss is certain, and Terraform's plan does not show it. So `cdktf deploy` stops at it too. */
  readonly isSilent?: boolean;
}

type Allowing = { readonly allowDataLoss: z.output<typeof allowDataLoss> };

/** A name covers those under it, as `backups` does `backups.keep`. */
export function mayLose({ allowDataLoss: allowed }: Allowing, name: string): boolean {
  return Array.isArray(allowed) ? allowed.some((each) => `${name}.`.startsWith(`${each}.`)) : allowed;
}

/** The volumes that a description names share one prevent_destroy. Where this lifts it, the deploy guards the others. */
export function mayLoseSomeFiles({ allowDataLoss: allowed }: Allowing): boolean {
  return Array.isArray(allowed)
    ? allowed.some((name) => /^(app\.volumes|accessories)\b/.test(name))
    : allowed;
}
