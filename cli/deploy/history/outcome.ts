/** What a release's end means for the host's history: its record, its logs and older images. */
import type { Releasing, StepContext } from "../../../stacks/steps.ts";
import type { Ledger } from "../../host/history/ledger.ts";
import { logsToKeep } from "../../host/history/retention.ts";
import type { Runtime } from "../../host/runtimes/runtime.ts";
import { currentSchema, recordSchema } from "../../migrations/schema.ts";
import { reasonOf } from "../../terminal/failure.ts";
import { captureLogs, saveCaptures, saveFailure } from "./logs.ts";
import { orWarn, recordOutcome } from "./record.ts";
import { tidy } from "./tidy.ts";

type Context = StepContext & Releasing;

/** `remove` takes away its containers. */
export async function asFailed(
  runtime: Runtime,
  context: Context,
  { id, error }: { readonly id: string | undefined; readonly error: unknown },
  remove?: () => Promise<unknown>,
): Promise<void> {
  const { docker } = runtime;
  const record = async (failed: string): Promise<Ledger> => {
    const ledger = await recordOutcome(docker, context.owner, failed, "failed");
    const [capture] = await captureLogs(runtime, context, ledger.entries, (entry) => entry.id === failed);
    await saveFailure(docker, context, failed, reasonOf(error), capture?.lines);
    return ledger;
  };
  const ledger = id && (await orWarn(record(id)));
  await remove?.();
  if (ledger) await orWarn(tidy(runtime, context.owner, ledger));
}

/** The work is done beside the two waits: for the old release to be `drained`, and then for it to `stop`. */
export async function asServing<T>(
  runtime: Runtime,
  context: Context,
  id: string | undefined,
  drained: Promise<T>,
  stop: (result: T) => Promise<unknown>,
): Promise<void> {
  const { docker } = runtime;
  const recorded = Promise.resolve(
    id ? orWarn(recordOutcome(docker, context.owner, id, "serving")) : undefined,
  );
  const schema = id ? currentSchema(runtime, context.owner) : undefined;
  const capture = async ({ entries }: Ledger) => {
    const kept = logsToKeep(entries);
    return captureLogs(runtime, context, entries, (entry) => kept.includes(entry.id));
  };
  const [result, ledger, captures = []] = await Promise.all([
    drained,
    recorded,
    recorded.then((each) => each && orWarn(capture(each))),
  ]);
  const stopped = stop(result);
  await Promise.all([
    stopped,
    orWarn(saveCaptures(docker, context, captures, stopped)),
    // One after the other, as both write the record.
    ledger &&
      orWarn(tidy(runtime, context.owner, ledger)).then(
        async () => id && orWarn(recordSchema(docker, context.owner, id, await schema)),
      ),
  ]);
}
