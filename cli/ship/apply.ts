/** Applies the saved plan, and follows it. */

import { type Ending, startTerraform } from "../project/terraform/events.ts";
import type { Place } from "../project/terraform/run.ts";
import type { Interruption } from "./interruption.ts";
import { planFile } from "./plan.ts";
import type { Tell } from "./progress.ts";
import type { Stages } from "./stages.ts";

export interface Applying {
  readonly stages: Stages;
  readonly interruption: Interruption;
  readonly tell: Tell;
  readonly verbose?: boolean;
}

export async function apply(place: Place, applying: Applying): Promise<Ending & { wasStopped: boolean }> {
  const { stages, interruption, tell, verbose } = applying;
  const notice = (text: string) => tell({ event: "notice", text });
  let isWaiting = false;
  let wasStopped = false;
  const stop = () => {
    notice(wasStopped ? "Ending Terraform by force." : "Interrupted. Stopping the deploy.");
    isWaiting = false;
    wasStopped = true;
    terraform.interrupt();
  };

  const terraform = startTerraform(place, ["apply", planFile(place)], (event) => {
    if (verbose && !event.type.startsWith("provision_"))
      tell({ event: "terraform", text: event["@message"] });
    stages.onEvent(event);
    if (isWaiting && !stages.mustGoOn) stop();
  });
  const ending = await interruption.during(terraform.ended, () => {
    if (interruption.count > 1 || !stages.mustGoOn) return stop();
    notice(`${stages.mustGoOn} Interrupt it again to stop it now.`);
    isWaiting = true;
  });
  stages.close(ending.code === 0);
  return { ...ending, wasStopped };
}
