/** Changes that a deploy refuses before it makes any. */

import { type DataRisk, mayLose } from "../../stacks/description/data-loss.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import type { Stack } from "../project/project.ts";
import { readDeployed } from "../project/terraform/deployed.ts";
import { dataResource, type State } from "../project/terraform/state.ts";
import { checkoutRisks, describedRisks } from "../review/plan/data-risks.ts";
import { refuseStaleSecrets, secretChanges, secretRisks } from "../secrets/changes.ts";
import { servingUnits } from "../state/fit.ts";
import { Failure } from "../terminal/failure.ts";
import type { Deploy } from "./deploy.ts";

/** Under cdktf, which shows Terraform's plan and none of firsthop's. */
export async function refuseUnreviewed(deploy: Deploy): Promise<void> {
  const { stack, runtime, store, before, secret, variables } = deploy;
  await refuseOldVersion(stack, runtime, deploy.state);
  const changes = secretChanges(stack.environment, deploy.state, store.record.retiredSecrets, secret);
  refuseStaleSecrets(stack.id, changes, variables);
  const risks = [
    ...(before ? describedRisks(before.environment, stack.environment) : []),
    ...checkoutRisks(stack, store.found, before),
    ...secretRisks(changes),
  ];
  refuseDataLoss(
    stack.environment,
    risks.filter(({ isSilent }) => isSilent),
  );
}

/** For when nobody is asked. */
export function refuseDataLoss(environment: Environment, risks: readonly DataRisk[]): void {
  const refused = risks.filter(({ name }) => name !== undefined && !mayLose(environment, name));
  if (refused.length === 0) return;
  const names = [...new Set(refused.map(({ name }) => JSON.stringify(name)))].join(", ");
  throw new Failure(
    [
      "Data is at risk, so nothing was changed:",
      ...refused.map(({ text }) => `  ${text}`),
      `If you mean that, set allowDataLoss: [${names}] in ${environment.id} for one deploy.`,
    ].join("\n"),
  );
}

/** The routes of 0.1.0 have no connection gate, so today's Traefik would serve nothing until a release succeeded. */
export async function refuseOldVersion(
  { id, environment }: Required<Stack>,
  runtime: Runtime,
  state: State,
): Promise<void> {
  const isOld = readDeployed(state) && !dataResource(state, "history");
  const serving = isOld ? await servingUnits(runtime, environment) : [];
  if (serving.length === 0) return;
  throw new Failure(
    `${id} was last deployed by firsthop 0.1.0, and this version can take over a serving site only from 0.2.0 or later. Deploy it with 0.2.0 first. Or take it down with "${runtime.stopCommand} ${serving.join(" ")}" on the host, and deploy again; the data is kept. Nothing was changed.`,
  );
}
