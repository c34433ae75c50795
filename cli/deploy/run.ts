/** Runs the step named on the command line, with its input from the environment. */

import { STEP_VARIABLE, type StepInput, type Steps } from "../../stacks/steps.ts";
import { refuseHalfRestored } from "../backups/restore/records.ts";
import { openRuntime } from "../host/runtimes/open.ts";
import type { Runtime } from "../host/runtimes/runtime.ts";
import { describeError, Unfinished } from "../terminal/failure.ts";
import { masker } from "../terminal/mask.ts";
import { build } from "./build.ts";
import { forget } from "./history/tidy.ts";
import { withDeployLock } from "./lock.ts";
import { preflight } from "./preflight.ts";
import { prepare, services } from "./prepare.ts";
import { release } from "./release.ts";
import { dismiss, retire } from "./retire.ts";
import { send } from "./send.ts";
import { rejoin } from "./sites/claim.ts";
import { leave } from "./sites/leave.ts";
import { switchRoutes } from "./switch.ts";
import { speak } from "./voice.ts";

const STEPS: { [Name in keyof Steps]: (runtime: Runtime, input: StepInput<Name>) => Promise<void> } = {
  preflight,
  prepare,
  services,
  build,
  send,
  release,
  switch: switchRoutes,
  rejoin,
  leave,
  dismiss,
  retire,
  forget,
};

const input = JSON.parse(process.env[STEP_VARIABLE] ?? "{}");
delete process.env[STEP_VARIABLE];
const mask = masker(input.secrets ?? []);
console.log = (text: string) => speak("say", mask(text));
console.info = (text: string) => speak("routine", mask(text));

// A step must not outlive a killed Terraform, and race the next deploy.
const terraform = process.ppid;
setInterval(() => process.ppid === terraform || process.exit(1), 50);

try {
  const runtime = await openRuntime(input);
  await withDeployLock(runtime.docker, input, terraform, async (lockId) => {
    await refuseHalfRestored(runtime.docker, input);
    await STEPS[process.argv[2] as keyof Steps](runtime, { ...input, lockId });
  });
  process.exit(0);
} catch (error) {
  speak("failure", mask(describeError(error)));
  if (error instanceof Unfinished) console.info(error.aftermath);
  process.exit(1);
}
