/** Posts a failed deploy or a rollback. The agent sends it, and tries again if the receiver is down. */
import { askAgent, deployedAgent } from "../backups/agent.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

/** `failure` is what the first failed step said, with the secrets masked. */
export async function announceOutcome(deploy: Deploy, failure: string | undefined): Promise<void> {
  const { environment, before, host } = deploy;
  if (deploy.isDestroy || !(environment.alerts ?? before?.environment.alerts)?.webhookSecret) return;
  const text = describeOutcome(deploy, failure);
  if (!text) return;
  try {
    const agent = await deployedAgent(host);
    if (agent) await askAgent(host, agent.container, ["announce", text, "releases"]);
  } catch (error) {
    log(`Warning: this could not be posted to the alerts' webhook. ${reasonOf(error)}`);
  }
}

function describeOutcome({ isRollback, isRepair, store, environment }: Deploy, failure?: string) {
  if (failure === undefined && store.isApplied)
    return isRollback ? `It was rolled back to ${environment.app?.image}.` : undefined;
  // The lines after the first are the app's own log, which may hold users' data.
  const cause = failure?.split("\n")[0]?.replace(/ Its last lines:$/, "") ?? "Its output says why.";
  return `A ${isRollback ? "rollback" : isRepair ? "repair" : "deploy"} failed. ${cause}`;
}
