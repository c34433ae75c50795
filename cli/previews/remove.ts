/** Finds a preview and removes it, with no image, source or secret. */

import type { Environment } from "../../stacks/description/environment.ts";
import { previewBackend, previewKey, previewName } from "../../stacks/previews/identity.ts";
import { connectHost, type Host } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { type Stack, withBackendAlone } from "../project/project.ts";
import { refuseAnothers } from "./ownership.ts";
import { givePlaceBack } from "./places.ts";
import { hasResources, removeResources } from "./resources.ts";
import { readWhereabouts, removeFiles, removeState } from "./state.ts";

export interface FoundPreview {
  readonly stack: Required<Stack>;
  readonly host: Host;
  /** Whether it has a state. */
  readonly isKnown: boolean;
}

/** `described` is the stack of the environment that it is made from. */
export async function findPreview(described: Required<Stack>, id: string): Promise<FoundPreview> {
  const { root, id: of } = described;
  const parent = described.environment;
  const environment: Environment = {
    ...parent,
    id: previewKey(of, id),
    name: previewName(parent.name, id),
    join: parent.join ?? parent.name,
    backend: previewBackend(parent, id),
    swarm: undefined,
  };
  const stack = withBackendAlone(described, environment);
  // The environment may have taken another name or engine since.
  const known = await readWhereabouts(stack);
  const host = await connectHost({ ...environment, ...known }, root);
  if (!known || !parent.backend) await refuseAnothers(host, parent, id);
  return { stack, host, isKnown: known !== undefined };
}

/** Says whether there was one. The state goes after all that it names, so one that is cut short can be run again. */
export async function removePreview({ stack, host, isKnown }: FoundPreview): Promise<boolean> {
  const wasThere = await withLock(host.docker, host, "deploy", async () => {
    const hadResources = await hasResources(host);
    await removeResources(host);
    await removeState(stack);
    return (await givePlaceBack(host)) || isKnown || hadResources;
  });
  removeFiles(stack);
  return wasThere;
}
