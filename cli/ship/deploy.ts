import { whereServed } from "../../stacks/description/edge-only.ts";
import { awaitedRestore } from "../backups/awaiting.ts";
import { connectHost } from "../host/host.ts";
import { takenPlaces } from "../previews/places.ts";
import type { Stack } from "../project/project.ts";
import type { Session } from "./session.ts";
import { type Job, Shipment } from "./ship.ts";
import { deployStages } from "./stages.ts";
import { destroySummaryOf, summaryOf } from "./summary.ts";

export function deployJob({ id, environment }: Required<Stack>): Job {
  return {
    question: `Deploy ${id}?`,
    summarize: (review) => summaryOf(review, environment),
    stages: (deployed) => deployStages(environment, deployed?.environment),
  };
}

export async function deploy(session: Session, stack: Required<Stack>) {
  const { id, environment } = stack;
  session.heed(stack);
  const shipment = new Shipment(session, stack, deployJob(stack));
  const changed = await shipment.run();
  const awaited = await awaitedRestore((await shipment.host).docker, environment);
  if (awaited) return { changed, text: `${id} is deployed, and not serving. ${awaited}` };
  return { changed, text: `${id} is ${changed ? "deployed" : "up to date"}: ${whereServed(environment)}` };
}

export async function destroy(session: Session, stack: Required<Stack>) {
  const { docker } = await connectHost({ ...stack.environment, swarm: undefined }, stack.root);
  const previews = await takenPlaces(docker, stack.environment);
  const job: Job = {
    question: `Destroy ${stack.id}?`,
    isDestroy: true,
    summarize: (review) =>
      destroySummaryOf(
        review,
        previews.map(({ id }) => id),
      ),
    stages: () => () => "Remove everything",
  };
  const changed = await new Shipment(session, stack, job).run();
  return { changed, text: `${stack.id} ${changed ? "is destroyed" : "has nothing to destroy"}` };
}
