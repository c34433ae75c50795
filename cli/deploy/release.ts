import type { StepInput } from "../../stacks/steps.ts";
import { whileBackupsWait } from "../backups/hold.ts";
import { migrate } from "../host/engine/migrate.ts";
import { pulledPlatformFault } from "../host/engine/platform.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { checkWelcome } from "../host/sites/welcome.ts";
import { Failure } from "../terminal/failure.ts";
import { asFailed } from "./history/outcome.ts";
import { orWarn, recordStart } from "./history/record.ts";
import { abandonRelease } from "./retire.ts";
import { checkRoom } from "./room.ts";
import { writeSecretFiles } from "./secret-files.ts";
import { stopServing } from "./serving.ts";
import { settle } from "./tenants.ts";
import { sayLast } from "./voice.ts";
import { checkImageVolumes, volumesToTakeOver } from "./volumes.ts";

const STOPPED = ", so the release stopped before any replica started";

export async function release(runtime: Runtime, input: StepInput<"release">): Promise<void> {
  const recorded = orWarn(recordStart(runtime.docker, input));
  try {
    await Promise.all([recorded, makeWay(runtime, input)]);
  } catch (error) {
    await asFailed(runtime, input, { id: await recorded, error });
    throw error;
  }
}

async function makeWay(runtime: Runtime, input: StepInput<"release">): Promise<void> {
  const { docker } = runtime;
  const [inherited, unfit, warnings] = await Promise.all([
    volumesToTakeOver(docker, input),
    pulledPlatformFault(docker, input, input.image),
    checkWelcome(docker, input),
    checkRoom(docker, input),
  ]);
  if (unfit) throw new Failure(unfit);
  for (const warning of warnings) console.log(`Warning: ${warning}`);
  await checkImageVolumes(runtime, input, inherited);
  try {
    if (input.secretFiles) await writeSecretFiles(docker, input, input.secretFiles);
    // A copy of files that are being written would lose the last of them.
    if (input.stopsFirst || inherited.length > 0) await stopServing(docker, input.owner);
    await settle(docker, input, input, (target) => inherited.filter(({ path }) => path === target));
    const { migration, isBackedUp } = input;
    if (!migration) return;
    const run = () => migrate(docker, migration, { ...input, consequence: STOPPED, say: console.log });
    sayLast(await (isBackedUp ? whileBackupsWait(docker, input, run) : run()));
  } catch (error) {
    await abandonRelease(docker, input);
    throw error;
  }
}
