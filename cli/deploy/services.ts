/** Ends what `prepare` began, once Terraform has started the servers. */

import { isForeign } from "../../stacks/components/index.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { noticeNewHost } from "../backups/awaiting.ts";
import { without } from "../review/differences.ts";
import { acceptPasswords } from "../secrets/store-passwords.ts";
import { describeError, Failure, reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import { addExtensions } from "./database/steps.ts";
import type { Deploy } from "./deploy.ts";
import { restoreServer } from "./fallback.ts";
import { markSettled } from "./marker.ts";
import { withdrawSubnets } from "./reservation.ts";

type Input = StepInput<"services">;

export async function services(deploy: Deploy, input: Input): Promise<void> {
  await withdrawSubnets(deploy);
  // An accessory may need a store, and its password, to become healthy.
  const accessories = input.services.filter(({ role }) => isForeign(role));
  for (const group of [without(input.services, accessories), accessories]) {
    if (group === accessories) await deploy.onStoresReady?.();
    const outcomes = await Promise.allSettled(group.map((server) => awaitServer(deploy, input, server)));
    const faults = outcomes.flatMap((outcome) =>
      outcome.status === "rejected" ? [describeError(outcome.reason)] : [],
    );
    if (faults.length > 0) throw new Failure(faults.join("\n\n"));
  }
  await markSettled(deploy);
  await addExtensions(deploy.docker, input);
  await noticeNewHost(deploy, input);
}

async function awaitServer(
  deploy: Deploy,
  input: Input,
  { name, role, revision, timeoutMs }: Input["services"][number],
) {
  try {
    await deploy.runtime.waitForService(name, revision, timeoutMs);
  } catch (error) {
    const fallback = error instanceof Failure && (await restoreServer(deploy, name));
    throw fallback ? new Failure(`${reasonOf(error)}\n${fallback}`) : error;
  }
  deploy.fallbacks.delete(name);
  await acceptPasswords(deploy, input, role);
  log(`${name} is healthy`, "detail");
}
