/** Before the switch: a health path often passes in a release whose every page fails. */
import { isError, NO_ANSWER, type Sides, statusesFor } from "./ask.ts";

/** An app with 1% of errors fails this many in a row once in a million releases. */
const TRIES = 3;

/** A sentence if the new replicas keep failing `/`, and the old ones do not. */
export async function homePageFault(sides: Sides): Promise<string | undefined> {
  const ask = (replicas: readonly string[], times: number) =>
    statusesFor(sides, replicas, { path: "/", times, timeoutMs: 12_000 * times });
  const [status] = await ask(sides.fresh, 1);
  if (!status || !isError(status)) return undefined;
  const [again, old] = await Promise.all([ask(sides.fresh, TRIES - 1), ask(sides.old, TRIES)]);
  const good = old.find((each) => !isError(each));
  if (!good || !again.every(isError)) return undefined;
  const answer = status === NO_ANSWER ? "does not answer /" : `answers / with ${status}`;
  return `The new release ${answer}, and the serving one answers it with ${good}.`;
}
