import { isDeepStrictEqual } from "node:util";
import { siteOf } from "../../stacks/components/site.ts";
import type { StepInput } from "../../stacks/steps.ts";
import { whileBackupsWait } from "../backups/hold.ts";
import { pulledPlatformFault } from "../host/engine/platform.ts";
import { checkCanJoinEdge } from "../host/sites/joining.ts";
import { migrateWithRestorePoint } from "../migrations/restore-point.ts";
import { seedOnce } from "../previews/seed.ts";
import { Failure } from "../terminal/failure.ts";
import { log, logLastLines } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";
import { asFailed } from "./history/outcome.ts";
import { orWarn, recordStart } from "./history/record.ts";
import { abandonRelease } from "./retire.ts";
import { checkRoom } from "./room.ts";
import { writeSecretFiles } from "./secret-files.ts";
import { stopServing } from "./serving.ts";
import { prepareVolumes } from "./volume-owners.ts";

import { checkImageVolumes, volumesToTakeOver } from "./volumes.ts";

const STOPPED = ", so the release stopped before any replica started";

export async function release(deploy: Deploy, input: StepInput<"release">): Promise<void> {
  const recorded = orWarn(recordStart(deploy, input));
  try {
    await Promise.all([recorded, deploy.markUnfinished(), makeWay(deploy, input, recorded)]);
  } catch (error) {
    await asFailed(deploy.runtime, input, { id: await recorded, error });
    throw error;
  }
}

async function makeWay(
  deploy: Deploy,
  input: StepInput<"release">,
  recorded: Promise<string | undefined>,
): Promise<void> {
  const { docker, runtime } = deploy;
  const [inherited, unfit, warnings] = await Promise.all([
    volumesToTakeOver(docker, input),
    pulledPlatformFault(docker, input, input.image),
    hasItsClaim(deploy) ? [] : checkCanJoinEdge(docker, input),
    checkRoom(deploy),
  ]);
  if (unfit) throw new Failure(unfit);
  for (const warning of warnings) log(`Warning: ${warning}`);
  await checkImageVolumes(runtime, input, inherited);
  try {
    if (input.secretFiles) await writeSecretFiles(docker, input, input.secretFiles);
    // A copy of files that are being written would lose the last of them.
    if (input.stopsFirst || inherited.length > 0) await stopServing(deploy);
    await prepareVolumes(docker, input, input, (target) => inherited.filter(({ path }) => path === target));
    const { migration, isBackedUp } = input;
    if (migration) {
      const occasion = { ...input, consequence: STOPPED, say: log };
      const run = () => migrateWithRestorePoint(deploy, migration, occasion, recorded);
      logLastLines(await (isBackedUp ? whileBackupsWait(docker, input, run) : run()));
    }
    if (input.seed) await seedOnce(deploy, input.seed, input);
  } catch (error) {
    await abandonRelease(deploy, input);
    throw error;
  }
}

/** On an edge of its own, and with the domains of the last finished deploy, no other site can be in its way. */
function hasItsClaim({ before, environment, host }: Deploy): boolean {
  return (
    !environment.join &&
    before?.routes !== undefined &&
    isDeepStrictEqual(siteOf(before.environment), host.site)
  );
}
