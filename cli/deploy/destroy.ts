/** The first step of a destroy. Its last is `forget`. */

import type { StepInput } from "../../stacks/steps.ts";
import { sweepUnused } from "../host/engine/anonymous-volumes.ts";
import { takenPlaces } from "../previews/places.ts";
import { findPreview, removePreview } from "../previews/remove.ts";
import { lostFiles } from "../review/plan/data-risks.ts";
import { removeSchedulers } from "../schedules/finish.ts";
import { log } from "../terminal/log.ts";
import type { Deploy } from "./deploy.ts";
import { refuseDataLoss } from "./refusals.ts";
import { dismiss, stopReleases } from "./retire.ts";
import { closeEdge, refuseOtherGuests } from "./sites/keep-guests.ts";
import { leaveAll } from "./sites/leave.ts";

export async function retire(deploy: Deploy, input: StepInput<"retire">): Promise<void> {
  const { runtime, environment } = deploy;
  refuseDataLoss(environment, lostFiles(deploy.before?.environment ?? environment));
  const previews = await takenPlaces(runtime.docker, environment);
  const hasEdge = input.site !== undefined && !input.owner.join;
  if (hasEdge)
    await refuseOtherGuests(
      runtime.docker,
      input,
      previews.map(({ name }) => name),
    );
  for (const { id } of previews) {
    log(`Removing the preview ${id}`);
    await removePreview(await findPreview(deploy.stack, id));
  }
  if (hasEdge) await closeEdge(runtime.docker, input);
  await leaveAll(runtime.docker, input);
  await stopReleases(runtime, input, () => true);
  await removeSchedulers(runtime.docker, input.owner);
  await dismiss(deploy, { ...input, staying: [] });
  for (const docker of await runtime.engines()) await sweepUnused(docker, input.owner, { isLast: true });
}
