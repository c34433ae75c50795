/** What a host keeps of its releases. Entries are newest first. */
import type { Entry } from "./ledger.ts";

const IMAGES_KEPT = 5;
const LOGS_KEPT = 5;
const ENTRIES_KEPT = 20;

const hasServed = ({ outcome }: Entry) => outcome === "serving" || outcome === "replaced";

/** The last five that served. A failed one stays only until the next release, so that a retry finds it. */
export function imagesToKeep(entries: readonly Entry[]): string[] {
  const serving = entries.filter(({ outcome }) => outcome === "serving");
  const served = new Set([...serving, ...entries.filter(hasServed)].map(({ imageId }) => imageId));
  return [...[...served].slice(0, IMAGES_KEPT), ...entries.slice(0, 1).map(({ imageId }) => imageId)];
}

/** By ID. Failures are counted apart, so that a run of them leaves what led up to it. */
export function logsToKeep(entries: readonly Entry[]): string[] {
  const replaced = entries.filter(({ outcome }) => outcome === "replaced");
  const failed = entries.filter((entry) => !hasServed(entry));
  return [replaced, failed].flatMap((each) => each.slice(0, LOGS_KEPT)).map(({ id }) => id);
}

/** The newest, and any older one that a kept image or log is found by. */
export function entriesToKeep(entries: readonly Entry[]): Entry[] {
  const served = entries.filter(hasServed);
  const withImage = imagesToKeep(entries).map((kept) => served.find(({ imageId }) => imageId === kept));
  const withLogs = logsToKeep(entries);
  return entries.filter(
    (entry, index) =>
      index < ENTRIES_KEPT ||
      entry.outcome === "serving" ||
      withImage.includes(entry) ||
      withLogs.includes(entry.id),
  );
}

/** A deploy that tries a failed release again gives its containers the same label. */
export function idFor(entries: readonly Entry[], release: string): string {
  const [stem, last] = [release.slice(0, 8), entries.find((entry) => entry.release === release)];
  return last ? `${stem}-${Number(last.id.split("-")[1] ?? 1) + 1}` : stem;
}

/** Only one serves, so the one that did is replaced. */
export function withOutcome(entries: readonly Entry[], id: string, outcome: Entry["outcome"]): Entry[] {
  return entries.map((entry) => {
    if (entry.id === id) return { ...entry, outcome, lockId: undefined };
    return outcome === "serving" && entry.outcome === outcome ? { ...entry, outcome: "replaced" } : entry;
  });
}
