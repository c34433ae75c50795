/** Which restarts come from firsthop itself, and not from the description. */
import { appKind } from "../../../stacks/components/app.ts";
import { componentsOf } from "../../../stacks/components/index.ts";
import { digestsOf } from "../../../stacks/record.ts";
import type { Stack } from "../../project/project.ts";
import { differences } from "../differences.ts";
import type { Comparison } from "./compare.ts";

/** These change a release, and no server. The exception is `app.volumes`, which the agent mounts. */
const RELEASE_SETTINGS: readonly string[] = [appKind.role, "workers", "schedules", "limits"];

/**
 * Says whether an upgrade is why a container or service is replaced. A `local.spec_…` is made from the
 * description by firsthop alone: no override, secret or built image is in it.
 */
export function changedByUpgrade(
  { json, environment }: Required<Stack>,
  { before, digests: earlier = {} }: Comparison,
): (name: string) => boolean {
  const [now, components] = [digestsOf(json), componentsOf(environment)];
  const changed = differences(before, environment).map(({ path: [setting = "", inner] }) =>
    inner === "volumes" ? inner : setting,
  );
  return (name) => {
    const lifecycle = components.find(({ id }) => id === name)?.kind.lifecycle;
    const isServer = lifecycle === "server";
    const spec = `local.spec_${isServer ? name : "release"}`;
    const isDescribedAlike = changed.every((setting) => isServer && RELEASE_SETTINGS.includes(setting));
    return lifecycle !== undefined && isDescribedAlike && spec in earlier && earlier[spec] !== now[spec];
  };
}
