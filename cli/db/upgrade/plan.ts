/** `firsthop db upgrade` is a deploy with work on the data around it. This decides what to do, asks and reports. */
import { otherMajorRisk } from "../../../stacks/components/postgres.ts";
import { PINNED_POSTGRES } from "../../../stacks/db/upgrade.ts";
import type { Environment } from "../../../stacks/description/environment.ts";
import { addressOf } from "../../../stacks/terraform/templates.ts";
import { awaitedRestore } from "../../backups/awaiting.ts";
import {
  type Found,
  isKept,
  isUnfinished,
  readRecords,
  undoCommand,
  wayOnOrBack,
} from "../../backups/restore/records.ts";
import { asLiveJob } from "../../backups/restore/restore.ts";
import { connectHost } from "../../host/host.ts";
import type { Review } from "../../review/plan/render.ts";
import { describeChanges } from "../../review/plan/settings.ts";
import { deployJob } from "../../ship/deploy.ts";
import type { Session } from "../../ship/session.ts";
import { type Job, Shipment } from "../../ship/ship.ts";
import { summaryOf } from "../../ship/summary.ts";
import { Failure } from "../../terminal/failure.ts";
import { EXIT } from "../../terminal/report.ts";
import { Move, type Outcome, type UpgradeRecord } from "./move.ts";
import { postgresOf } from "./trial.ts";

const KEPT = "is kept for a week, or until the disk needs the room";

export async function upgrade(session: Session, id: string, undo?: true | string) {
  const described = await session.synthesize(id);
  const { image } = postgresOf(described.environment);
  if (described.environment.swarm)
    throw new Failure(
      `${id} runs on a swarm, which replaces Postgres's container by itself and so could let writes in while the data is copied. Take a backup, deploy the new version as another environment, and restore the backup there.`,
    );
  const records = await session.interruption.unless(recordsOn(described.environment, session.root));
  const record = chooseRecord(described.environment, records, undo);
  // An undo that was cut short is itself the record, and is finished like an upgrade.
  const goesBack = undo !== undefined && !(record?.undoes && isUnfinished(record));
  const wanted = record?.upgrade[goesBack ? "from" : "to"];
  const stack = wanted
    ? await session.synthesize(id, { [PINNED_POSTGRES]: { [id]: wanted.settings } })
    : described;
  session.heed(stack);

  let outcome!: Outcome;
  const job: Job = {
    ...deployJob(stack),
    work: "Postgres upgrade",
    question: wanted ? `Move ${id} to Postgres ${wanted.major}?` : `Upgrade the Postgres of ${id}?`,
    summarize(review, deployed) {
      if (!deployed)
        throw new Failure(
          `${id} is not deployed, so it has no data to upgrade. Run "firsthop deploy ${id}".`,
        );
      // The site may be down by now, so other changes are shown, and do not stand in the way.
      if (!record) refuseOtherChanges(review, deployed.environment, stack.environment);
      const refusal = otherMajorRisk(deployed.environment, stack.environment);
      const dataAtRisk = review.dataAtRisk.filter((text) => text !== refusal);
      const losesWrites = goesBack && record && (isKept(record) || record.stage === "starting");
      if (losesWrites)
        dataAtRisk.unshift(`the data from before ${record.at} comes back; what was written since ${KEPT}`);
      const downtime = `the app, and all else that reaches Postgres, is stopped until ${postgresOf(stack.environment).image} has the data`;
      return summaryOf({ ...review, dataAtRisk, requestsAtRisk: [downtime] }, stack.environment);
    },
    around: (apply, deploy, lock) =>
      asLiveJob(deploy.host, lock, async (live, now) => {
        const current = chooseRecord(stack.environment, now, undo);
        if (current?.id !== record?.id || current?.stage !== record?.stage)
          throw new Failure(`Another upgrade of ${id} has run meanwhile. Run this again.`);
        const move = new Move(live, { session, deploy, apply });
        if (!record) outcome = await move.upgrade();
        else if (goesBack) outcome = await move.undo(record);
        else
          outcome = await move.resume(
            record,
            now.find((each) => each.id === record.undoes),
          );
      }),
  };
  await new Shipment(session, stack, job).run();

  const { serving, kept, problems } = outcome;
  for (const text of problems) session.tell({ event: "warning", text });
  if (problems.length > 0) process.exitCode = EXIT.found;
  const notice = (text: string) => session.tell({ event: "notice", text });
  if (kept)
    notice(
      `The data of Postgres ${kept.upgrade.from.major} ${KEPT}. "${undoCommand(id, kept)}${kept.undoes ? ` ${kept.id}` : ""}" puts it back.`,
    );
  if (serving.settings.image !== image)
    notice(
      `The description still names ${image}. Set postgres.image to "${serving.settings.image}" before the next deploy.`,
    );
  return { changed: true, text: `${id} runs Postgres ${serving.major}: ${stack.environment.url}` };
}

async function recordsOn(environment: Environment, root: string): Promise<Found[]> {
  const { docker } = (await connectHost(environment, root)).runtime;
  const awaited = await awaitedRestore(docker, environment);
  if (awaited) throw new Failure(awaited);
  return readRecords(docker, environment);
}

/** The record to finish or to undo. A new upgrade has none. */
function chooseRecord(
  environment: Environment,
  records: readonly Found[],
  undo?: true | string,
): UpgradeRecord | undefined {
  const { id } = environment;
  const upgrades = records.filter((each): each is UpgradeRecord => each.upgrade !== undefined);
  const unfinished = records.find(isUnfinished);
  if (unfinished && (!unfinished.upgrade || (unfinished.undoes && undo === undefined)))
    throw new Failure(wayOnOrBack(environment, unfinished));
  if (unfinished || undo === undefined) return upgrades.find(isUnfinished);

  const found = undo === true ? upgrades[0] : upgrades.find((each) => each.id === undo);
  if (!found || !isKept(found))
    throw new Failure(
      `${id} keeps no data from before ${undo === true ? "an upgrade" : `the upgrade ${JSON.stringify(undo)}`}. Such data ${KEPT}, and "firsthop status ${id}" lists it.`,
    );
  // Otherwise an undo that is run twice would undo itself.
  if (undo === true && found.undoes)
    throw new Failure(
      `The last upgrade of ${id} is undone already. To return to Postgres ${found.upgrade.from.major} with its data of ${found.at}, run "${undoCommand(id, found)} ${found.id}".`,
    );
  return found;
}

/** A release or its migration must not be tried for the first time while the site is down, nor go out unasked. */
function refuseOtherChanges({ resources, changes }: Review, before: Environment, after: Environment): void {
  const { id } = after;
  const { image } = postgresOf(before);
  if (image === postgresOf(after).image)
    throw new Failure(
      `${id} runs ${image} already. Name the next major version in postgres.image, and run this again.`,
    );
  const settings = describeChanges({ ...before, postgres: after.postgres }, after, (text) => text);
  const others = resources.filter(({ address }) =>
    /^(docker_(network|volume)\.|docker_container\.(?!(postgres|agent)$)|terraform_data\.(build|send|release)$)/.test(
      addressOf(address),
    ),
  );
  if (settings.length + others.length === 0) return;
  throw new Failure(
    [
      `This checkout differs from what ${id} runs in more than Postgres, so nothing was changed.`,
      ...[...changes, ...others.map(({ address, action }) => `${address}: ${action}`)].map(
        (line) => `  ${line}`,
      ),
      `Deploy the rest first, with postgres.image still "${image}". Then change the image, and run this again.`,
    ].join("\n"),
  );
}
