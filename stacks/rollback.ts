/** A rollback deploys today's description with an earlier image. The command asks for it through CDKTF's context. */
import type { Construct } from "./cdktf.ts";
import type { Description } from "./description/schema.ts";

export const ROLLBACK = "firsthop:rollback";

export interface Rollback {
  /** A name that the host has the image under. */
  readonly image: string;
  /** The release that ran it, as `firsthop releases` lists it. */
  readonly release: string;
}

/** The settings of `app` that a rollback replaces. An older migration may refuse, or undo, a newer schema. */
export const ROLLED_BACK: readonly string[] = ["image", "build", "send", "migrate"];

export function rollbackOf(scope: Construct): Rollback | undefined {
  return scope.node.tryGetContext(ROLLBACK);
}

/** In every environment, so that none needs its source. Only one of them is applied. */
export function toDeploy(scope: Construct, description: Description): Description {
  const rollback = rollbackOf(scope);
  if (!rollback || description?.app === false) return description;
  const kept = Object.entries(description?.app ?? {}).filter(([key]) => !ROLLED_BACK.includes(key));
  return { ...description, app: { ...Object.fromEntries(kept), image: rollback.image } };
}
