/** Which release a rollback goes back to. */
import type { ReleaseRecord } from "../host/history/read.ts";
import { Failure } from "../terminal/failure.ts";

export function describeRelease({ id, commit, image }: ReleaseRecord): string {
  // A build's tag is random, and tells nothing.
  const facts = [commit && `commit ${commit}`, !/:[0-9a-f-]{36}$/.test(image) && image].filter(Boolean);
  return facts.length > 0 ? `release ${id} (${facts.join(", ")})` : `release ${id}`;
}

/** `history` is newest first. `name` is a release's ID, its commit or its image. */
export function chooseRelease(id: string, history: readonly ReleaseRecord[], name?: string): ReleaseRecord {
  const served = history.filter(({ outcome }) => outcome === "serving" || outcome === "replaced");
  const hint = `"firsthop releases ${id}" lists them.`;
  if (name === undefined) {
    const previous = previousGood(served);
    if (previous) return previous;
    throw new Failure(
      `${id} has served no earlier image to go back to. To undo a setting, revert it and deploy. Or name a release: ${hint}`,
    );
  }
  const found = served.find(isCalled(name)) ?? history.find(isCalled(name));
  if (!found) throw new Failure(`${id} has no release, commit or image ${JSON.stringify(name)}. ${hint}`);
  if (!served.includes(found))
    throw new Failure(`${describeRelease(found)} never served, so it is not one to go back to. ${hint}`);
  return found;
}

/** An image that was rolled back from is not good, so a second rollback goes further back. */
function previousGood(served: readonly ReleaseRecord[]): ReleaseRecord | undefined {
  const passed = new Set<string>();
  for (const [index, release] of served.entries()) {
    if (index === 0 || served[index - 1]?.isRollback) passed.add(release.imageId);
    if (!passed.has(release.imageId)) return release;
  }
  return undefined;
}

function isCalled(name: string): (release: ReleaseRecord) => boolean {
  const [exact, word] = [name.trim(), name.trim().toLowerCase()];
  return ({ id, commit = "", image }) => {
    const hash = commit.replace(/-dirty$/, "");
    const isCommit = hash !== "" && word.length >= 4 && (commit.startsWith(word) || word.startsWith(hash));
    return id === word || image === exact || isCommit;
  };
}
