/** A new BACKUP_PASSWORD gets a key before the agent is replaced. The old one's key goes when the deploy has succeeded. */

import { OLD_PASSWORD_VARIABLE } from "../../agent/config.ts";
import { BACKUP_PASSWORD } from "../../stacks/backups/settings.ts";
import { deployedAgent, runAgent } from "../backups/agent.ts";
import { describedAccess, withRepository } from "../backups/repository/open.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { deployedVariable } from "../project/terraform/deployed.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";

export async function addRepositoryKey(deploy: Deploy): Promise<void> {
  const { before, environment, host, lockId, secret } = deploy;
  const { backups } = environment;
  if (!backups?.repository || backups.repository !== before?.environment.backups?.repository) return;
  const old = deployedVariable(before, "RESTIC_PASSWORD");
  const wanted = secret(BACKUP_PASSWORD).normalize();
  if (!old || !wanted || old === wanted) return;

  log(`Adding the new ${BACKUP_PASSWORD} to the repository`);
  const described = await describedAccess(host, backups, secret);
  const access = {
    ...described,
    env: { ...described.env, RESTIC_PASSWORD: wanted, [OLD_PASSWORD_VARIABLE]: old },
  };
  for (const image of [environment.agent.image, backups.image]) await deploy.pull(image);
  const oldKey = await withRepository(host, access, { lockId }, (repository) =>
    repository.run("add-key"),
  ).catch((error) => {
    throw new Failure(
      `The repository did not take the new ${BACKUP_PASSWORD}, so nothing was deployed. ${reasonOf(error)}`,
    );
  });
  await deploy.store.update({ retiredKey: JSON.parse(oldKey) ?? undefined });
}

/** If the agent cannot do it now, the next deploy tries again. */
export async function removeRetiredKey({ store, host, environment }: Deploy): Promise<void> {
  const { retiredKey } = store.record;
  if (!retiredKey) return;
  try {
    const agent = environment.backups?.repository && (await deployedAgent(host));
    const obstacle: string | null = agent
      ? JSON.parse(await runAgent(agent.container, ["remove-key", retiredKey]))
      : null;
    if (obstacle)
      log(
        `Warning: the old ${BACKUP_PASSWORD} still opens the repository, because ${obstacle}. To end that, run "restic key remove ${retiredKey.slice(0, 8)}".`,
      );
    else if (agent) log(`The old ${BACKUP_PASSWORD} no longer opens the repository`);
    await store.update({ retiredKey: undefined });
  } catch (error) {
    log(
      `Warning: the old ${BACKUP_PASSWORD} still opens the repository, until the next deploy removes its key. ${reasonOf(error)}`,
    );
  }
}
