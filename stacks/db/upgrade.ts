/** To undo or finish an upgrade, the command deploys a Postgres that the host has recorded. It asks through CDKTF's context. */
import { type Construct, TerraformStack } from "../cdktf.ts";
import type { Description } from "../description/schema.ts";

/** Its value has a `PinnedPostgres` under the environment's name. */
export const PINNED_POSTGRES = "firsthop:postgres";

/** The settings of `postgres` that go with a major version. */
export interface PinnedPostgres {
  readonly image: string;
  readonly extensions: string[];
  readonly parameters: Record<string, string>;
}

export function withPinnedPostgres(scope: Construct, description: Description): Description {
  const pinned: PinnedPostgres | undefined =
    scope.node.tryGetContext(PINNED_POSTGRES)?.[TerraformStack.of(scope).node.id];
  if (!pinned) return description;
  const described = typeof description.postgres === "object" ? description.postgres : {};
  return { ...description, postgres: { ...described, ...pinned } };
}
