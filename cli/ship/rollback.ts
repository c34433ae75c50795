/** A deploy of today's description with an image that served before, and no migration. */
import { componentsOf } from "../../stacks/components/index.ts";
import type { Environment } from "../../stacks/description/environment.ts";
import { ROLLBACK, type Rollback } from "../../stacks/rollback.ts";
import { addressOf } from "../../stacks/terraform/templates.ts";
import { nameToDeploy, readHistory } from "../host/history/read.ts";
import { connectHost } from "../host/host.ts";
import { schemaSince } from "../migrations/schema.ts";
import type { Review } from "../review/plan/render.ts";
import { Failure } from "../terminal/failure.ts";
import { deployJob } from "./deploy.ts";
import { chooseRelease, describeRelease } from "./previous.ts";
import type { Session } from "./session.ts";
import { type Job, Shipment } from "./ship.ts";
import { summaryOf } from "./summary.ts";

/** For the first synth, which only finds the host. It is never deployed. */
const UNDECIDED: Rollback = { image: "firsthop/undecided:0.0.0", release: "" };

export async function rollback(session: Session, id: string, name?: string) {
  const { environment } = await session.synthesize(id, { [ROLLBACK]: UNDECIDED });
  if (!environment.app) throw new Failure(`${id} has no app, so there is nothing to roll back.`);
  const found = await session.interruption.unless(findImage(environment, session.root, name));
  const { release, image, schema } = found;
  const offer = schema?.offer ?? [];
  const stack = await session.synthesize(id, { [ROLLBACK]: { image, release: release.id } });
  session.heed(stack);
  const job: Job = {
    ...deployJob(stack),
    question: `Roll ${id} back?`,
    isRollback: true,
    summarize(review) {
      refuseMoreThanARelease(review, environment);
      const back = `back to ${describeRelease(release)}; no migration is run or undone`;
      const summary = summaryOf({ ...review, changes: [back, ...review.changes] }, environment);
      return schema ? [...summary, schema.verdict, ...offer] : summary;
    },
  };
  const changed = await new Shipment(session, stack, job).run();
  // The plan has scrolled away, and now is when the restore can be run.
  if (changed && offer.length > 0) session.tell({ event: "notice", text: offer.join("\n") });
  const served = describeRelease(release);
  return { changed, text: `${id} serves the image of ${served}, until the next deploy: ${environment.url}` };
}

async function findImage(environment: Environment, root: string, name?: string) {
  const { id } = environment;
  const { runtime } = await connectHost(environment, root);
  const { docker } = runtime;
  const history = await readHistory(docker, environment);
  const release = chooseRelease(id, history, name);
  if (history.find(({ outcome }) => outcome === "serving")?.imageId === release.imageId)
    throw new Failure(`${id} is serving the image of ${describeRelease(release)} already.`);
  const image = await nameToDeploy(docker, environment, release);
  const schema = environment.postgres ? await schemaSince(runtime, environment, release.id) : undefined;
  if (image) return { release, image, schema };
  throw new Failure(
    `The image of ${describeRelease(release)} is no longer on the host. Check out its commit and deploy, or name a release that "firsthop releases ${id}" shows as kept.`,
  );
}

/** Whoever rolls back is in a hurry, and may be in a checkout that is not what was deployed. */
function refuseMoreThanARelease(
  { environment: id, resources, changes }: Review,
  environment: Environment,
): void {
  const servers = componentsOf(environment).filter(({ kind }) => kind.lifecycle === "server");
  const isBeyond = resources.some(({ address, action }) => {
    const [type = "", name] = addressOf(address).split(".");
    if (action === "create" || name === "secret_files") return false;
    return (
      /^docker_(network|volume)$/.test(type) ||
      name?.endsWith("_preflight") ||
      (/^docker_(container|service)$/.test(type) && servers.some((each) => each.id === name))
    );
  });
  if (!isBeyond) return;
  throw new Failure(
    [
      `This rollback would also restart or remove a server or a volume, as this checkout or its secrets differ from what ${id} runs. Nothing was changed.`,
      ...changes.map((change) => `  ${change}`),
      "Check out the commit that was deployed last, and roll back from there.",
    ].join("\n"),
  );
}
