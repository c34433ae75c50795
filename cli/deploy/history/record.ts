/** Writes down how each release begins and ends. */

import type Docker from "dockerode";
import type { Owner } from "../../../stacks/names.ts";
import type { StepInput } from "../../../stacks/steps.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { isKeptTag, keepImage } from "../../host/history/kept-images.ts";
import { type Entry, type Ledger, readLedger, writeLedger } from "../../host/history/ledger.ts";
import { entriesToKeep, idFor, withOutcome } from "../../host/history/retention.ts";
import { reasonOf } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import type { Deploy } from "../deploy.ts";
import { wasPulledSince } from "./brought.ts";
import { currentCommit } from "./commit.ts";
import { entryOf, type Found, findReleases } from "./on-host.ts";

type Attempt = Pick<Entry, "release" | "image" | "imageId" | "reference" | "secretVariables" | "lockId">;

/** A release matters more than its record, which the next deploy brings up to date. */
export function orWarn<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => {
    log(`Warning: the host's history of releases could not be kept up (${reasonOf(error).trim()}).`);
    return undefined;
  });
}

/** Returns the ID of the release. */
export async function recordStart(deploy: Deploy, input: StepInput<"release">): Promise<string> {
  const { docker } = deploy;
  const { owner, id: release, lockId, image: imageId, imageName: name, reference, secretVariables } = input;
  const [ledger, commit, isBrought] = await Promise.all([
    readLedger(docker, owner),
    currentCommit(deploy.stack.root),
    !input.isBuilt && wasPulledSince(docker, imageId, input.plannedAt),
    keepImage(docker, owner, imageId),
  ]);
  const attempt = { release, image: name, imageId, reference, secretVariables, lockId };
  const entry = begin(deploy, ledger.entries, attempt, commit);
  const others = ledger.brought.filter((each) => each.name !== name || each.imageId !== imageId);
  const brought = isBrought ? [...others, { name, imageId, reference }] : ledger.brought;
  await writeLedger(docker, owner, { entries: [entry, ...ledger.entries], brought });
  return entry.id;
}

/**
 * Brings the record in line with what the routes name, and returns the ID of the release that they are to name.
 * Terraform does not repeat the first step of a release that failed here, so a second try begins here too.
 */
export async function recordSwitch(
  deploy: Deploy,
  app: readonly string[],
  routes: string,
): Promise<string | undefined> {
  const { docker, environment: owner, lockId } = deploy;
  const [ledger, found] = await Promise.all([readLedger(docker, owner), findReleases(docker, owner)]);
  let entries = await withRouted(docker, owner, ledger.entries, found, routes);
  const coming = found.find(({ name }) => app.includes(name));
  let entry = entries.find(({ release }) => release === coming?.release);
  if (coming && entry?.outcome !== "serving" && entry?.lockId !== lockId) {
    const earlier = entry ?? (await entryOf(docker, coming));
    entry = begin(deploy, entries, { ...earlier, lockId }, await currentCommit(deploy.stack.root));
    entries = [entry, ...entries];
    await unlessMissing(keepImage(docker, owner, entry.imageId));
  }
  await writeLedger(docker, owner, { ...ledger, entries });
  return entry?.id;
}

export async function recordOutcome(
  docker: Docker,
  owner: Owner,
  id: string,
  outcome: "serving" | "failed",
): Promise<Ledger> {
  const { entries, brought } = await readLedger(docker, owner);
  const ledger = { entries: entriesToKeep(withOutcome(entries, id, outcome)), brought };
  await writeLedger(docker, owner, ledger);
  return ledger;
}

function begin({ isRollback }: Deploy, entries: readonly Entry[], attempt: Attempt, commit?: string): Entry {
  // The checkout is not what a rollback runs, and the tag that held its image says little.
  const sameImage = entries.filter(({ imageId }) => imageId === attempt.imageId);
  const source = sameImage.find(({ outcome }) => outcome === "replaced") ?? sameImage[0];
  return {
    ...attempt,
    id: idFor(entries, attempt.release),
    at: new Date().toISOString(),
    commit: isRollback ? source?.commit : commit,
    image: source && (isRollback || isKeptTag(attempt.image)) ? source.image : attempt.image,
    outcome: "interrupted",
    isRollback,
  };
}

/** What serves may be from before there was a record, or from a deploy that died just after its switch. */
async function withRouted(
  docker: Docker,
  owner: Owner,
  entries: readonly Entry[],
  found: readonly Found[],
  routes: string,
): Promise<readonly Entry[]> {
  const routed = found.find(({ name }) => routes.includes(name));
  if (!routed) return entries;
  const known = entries.find(({ release }) => release === routed.release);
  if (known) return withOutcome(entries, known.id, "serving");
  const adopted = await entryOf(docker, routed);
  await unlessMissing(keepImage(docker, owner, adopted.imageId));
  // Clocks may differ, so its place goes by what is certain: it is newer than the last one known to serve.
  const served = entries.findIndex(({ outcome }) => outcome === "serving");
  return withOutcome(
    entries.toSpliced(served < 0 ? entries.length : served, 0, adopted),
    adopted.id,
    "serving",
  );
}
