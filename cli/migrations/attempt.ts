/** One run of the migration's container. */
import type Docker from "dockerode";
import { dockerName } from "../../stacks/names.ts";
import type { Migration } from "../../stacks/steps.ts";
import { sparingData } from "../host/engine/anonymous-volumes.ts";
import { readLog, removeContainer, stopContainer } from "../host/engine/containers.ts";
import { startTask, type TaskContext } from "../host/engine/task.ts";
import { poll } from "../system/poll.ts";
import { type Before, describeWait, type LockWait, watchLocks } from "./locks.ts";
import { NEEDS_TERMINAL, type PromptWatch, watchForPrompt } from "./prompts.ts";

const NAME = "migrate";

export interface AttemptContext extends TaskContext {
  readonly lockId: string;
  readonly lockTimeoutMs: number;
  /** The built-in Postgres, if there is one to watch. */
  readonly postgres: Docker.Container | undefined;
  readonly say: (line: string) => void;
  readonly onStart?: (before: Before) => void;
}

export interface Outcome {
  /** Undefined if it had to be stopped. */
  readonly code?: number | undefined;
  readonly output: string;
  readonly hasAsked?: boolean;
  /** The wait for a lock that was cancelled, or else the one that it was in at the end. */
  readonly wait?: LockWait | undefined;
  /** The schema's fingerprint from before it. */
  readonly schema?: string | undefined;
}

/** A wait that has not been reported for this long is over. */
const STALE_MS = 2000;

export async function attempt(
  docker: Docker,
  migration: Migration,
  context: AttemptContext,
): Promise<Outcome> {
  const { lockId, lockTimeoutMs, postgres, say } = context;
  let cancelled: LockWait | undefined;
  let last: { readonly wait: LockWait; readonly at: number } | undefined;
  const currentWait = () => (last && performance.now() - last.at < STALE_MS ? last.wait : undefined);
  const onWait = (wait: LockWait) => {
    if (wait.isCancelled) cancelled = wait;
    else if (!currentWait()) say(`The migration waits for ${describeWait(wait)}. No query is behind it.`);
    last = { wait, at: performance.now() };
  };

  await removeMigration(docker, context, say);
  const locks = postgres && (await watchLocks(postgres, lockTimeoutMs, onWait));
  let prompts: PromptWatch | undefined;
  try {
    if (locks) context.onStart?.(locks.before);
    const task = { ...migration, name: NAME, lockId, keepsInputOpen: true, isExpendable: true };
    const container = await startTask(docker, context, task);
    prompts = watchForPrompt(docker, context, container);
    await locks?.follow(container);
    let code: number | undefined;
    let isAsking = false;
    await poll(migration.timeoutMs, async () => {
      const { State } = await container.inspect();
      if (State.Running) isAsking = prompts?.isWaiting() ?? false;
      else code = State.ExitCode;
      return isAsking || !State.Running;
    });
    const wait = cancelled ?? (code === undefined ? currentWait() : undefined);
    // Before its sessions are ended, or it could open more. The log has a question with no newline only from then on.
    if (code === undefined) await stopContainer(container);
    const output = await readLog(container, { tail: 40 });
    return {
      code,
      output,
      wait,
      schema: locks?.before.schema,
      hasAsked: isAsking || NEEDS_TERMINAL.test(output),
    };
  } finally {
    await Promise.all([locks?.close(), prompts?.close(), removeMigration(docker, context, say)]);
  }
}

/** Also the one that an interrupted deploy left. */
export async function removeMigration(
  docker: Docker,
  context: TaskContext,
  say?: AttemptContext["say"],
): Promise<void> {
  const name = dockerName(context.owner, NAME);
  const containers = await docker.listContainers({ all: true, filters: { name: [`^/${name}$`] } });
  await sparingData(context, [{ docker, containers }], () => removeContainer(docker.getContainer(name)), say);
}
