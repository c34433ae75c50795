/** The steps that Terraform calls, in the order of a deploy, and what comes before and after them. */

import { isRelease } from "../../stacks/components/index.ts";
import type { StepInput, Steps } from "../../stacks/steps.ts";
import { keepAssets } from "../assets/keep.ts";
import { unabortable } from "../host/engine/abort.ts";
import { runningEdges } from "../host/engine/containers.ts";
import { readRoutesFile } from "../host/engine/edge.ts";
import { holdMaintenance } from "../maintenance/carry.ts";
import { addRepositoryKey } from "../secrets/backup-password.ts";
import { firstReading } from "../watch/watch.ts";
import { build } from "./build.ts";
import type { Deploy } from "./deploy.ts";
import { retire } from "./destroy.ts";
import { restoreServers } from "./fallback.ts";
import { forget } from "./history/tidy.ts";
import { expectNewNetwork, guardNetworks } from "./lost-networks.ts";
import { preflight } from "./preflight.ts";
import { prepare } from "./prepare.ts";
import { refuseUnreviewed } from "./refusals.ts";
import { release } from "./release.ts";
import { dismiss, removeReleases } from "./retire.ts";
import { send } from "./send.ts";
import { services } from "./services.ts";
import { rejoin } from "./sites/claim.ts";
import { leave } from "./sites/leave.ts";
import { switchRoutes } from "./switch.ts";

const STEPS: { [Name in keyof Steps]: (deploy: Deploy, input: StepInput<Name>) => Promise<unknown> } = {
  admit: async () => {},
  // Before something is removed.
  "expect-new-network": expectNewNetwork,
  "guard-networks": guardNetworks,
  preflight,
  leave,
  dismiss,
  // The servers.
  prepare,
  rejoin,
  services,
  // The release.
  build,
  send,
  assets: keepAssets,
  release,
  switch: switchRoutes,
  // A destroy begins with the first, and ends with the second.
  retire,
  forget,
};

/** `isReviewed` says that the plan has been through `firsthop deploy`, which refuses the same things sooner. */
export async function runStep(
  deploy: Deploy,
  name: keyof Steps,
  input: object,
  isReviewed: boolean,
): Promise<void> {
  deploy.isDestroy ||= name === "retire" || name === "forget";
  await deploy.once(start, isReviewed);
  const { engine, toolsImage, swarm, site } = deploy.host;
  const { id, name: ownName, join } = deploy.environment;
  const context = {
    owner: { id, name: ownName, join },
    engine,
    toolsImage,
    swarm,
    site,
    lockId: deploy.lockId,
  };
  await STEPS[name](deploy, { ...input, ...context } as never);
}

/** Before whichever step comes first. */
async function start(deploy: Deploy, isReviewed: boolean): Promise<void> {
  if (!deploy.isDestroy && !isReviewed) await refuseUnreviewed(deploy);
  if (!deploy.isDestroy) void unabortable(() => deploy.once(firstReading));
  await deploy.store.move();
  if (!deploy.isDestroy) await Promise.all([addRepositoryKey(deploy), holdMaintenance(deploy)]);
  deploy.phase = "preparing";
}

/** Once Terraform has ended. If that was before the switch, it leaves the host serving as it was. */
export async function cleanUp(deploy: Deploy): Promise<void> {
  if (deploy.isDestroy || deploy.hasSwitched) return;
  await restoreServers(deploy);
  await removeUnroutedRelease(deploy);
  await deploy.undo();
}

/** The routes may name it after all, if the deploy was stopped as it wrote them. */
async function removeUnroutedRelease(deploy: Deploy): Promise<void> {
  const { runtime, host, unitsBefore } = deploy;
  const started = (await runtime.units())
    .filter(({ Id, role }) => isRelease(role) && !unitsBefore.some((unit) => unit.Id === Id))
    .map(({ name }) => name);
  const [edge] = started.length > 0 ? await runningEdges(await runtime.edgeEngines(), host.owner) : [];
  if (!edge) return;
  const routes = await readRoutesFile(edge, host.owner);
  if (started.some((name) => routes.includes(name))) deploy.commit();
  else await removeReleases(runtime, host, started);
}
