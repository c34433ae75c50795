/** Applies the saved plan, and follows it. */
import { FRAMED_VARIABLE } from "../deploy/voice.ts";
import type { Stack } from "../project/project.ts";
import { type Ending, startTerraform } from "../project/terraform/events.ts";
import type { Interruption } from "./interruption.ts";
import { planFile } from "./plan.ts";
import type { Tell } from "./progress.ts";
import type { Stages } from "./stages.ts";

export interface Applying {
  readonly stages: Stages;
  readonly interruption: Interruption;
  readonly tell: Tell;
  readonly verbose?: boolean;
  /** For the steps. */
  readonly env: object;
}

export async function apply(stack: Stack, applying: Applying): Promise<Ending & { wasStopped: boolean }> {
  const { stages, interruption, tell, verbose, env } = applying;
  const notice = (text: string) => tell({ event: "notice", text });
  let [isWaiting, wasStopped] = [false, false];
  const stop = () => {
    notice(wasStopped ? "Ending Terraform by force." : "Interrupted. Stopping the deploy.");
    [isWaiting, wasStopped] = [false, true];
    terraform.interrupt();
  };

  const terraform = startTerraform(
    stack,
    ["apply", planFile(stack)],
    (event) => {
      if (verbose && !event.type.startsWith("provision_"))
        tell({ event: "terraform", text: event["@message"] });
      stages.hear(event);
      if (isWaiting && !stages.mustGoOn) stop();
    },
    { ...env, [FRAMED_VARIABLE]: "1" },
  );
  const ending = await interruption.during(terraform.ended, () => {
    if (interruption.count > 1 || !stages.mustGoOn) return stop();
    notice(`${stages.mustGoOn} Interrupt it again to stop it now.`);
    isWaiting = true;
  });
  stages.close(ending.code === 0);
  return { ...ending, wasStopped };
}
