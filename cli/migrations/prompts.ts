/**
 * Notices a migration that asks a question. Its input is kept open and silent, because at the end of its input many a
 * tool exits with 0, having done nothing.
 */
import type Docker from "dockerode";
import { readScript } from "../../stacks/scripts.ts";
import { startTask, type TaskContext } from "../host/engine/task.ts";

/** A migration that ends sooner costs no second container. */
const FIRST_LOOK_MS = 2000;

/** drizzle-kit says this in place of its question, and exits with 0. */
export const NEEDS_TERMINAL = /Interactive prompts require a TTY/;

export interface PromptWatch {
  isWaiting(): boolean;
  close(): Promise<void>;
}

/** If the watch itself fails, the migration goes on, and a prompt runs into app.migrateTimeout. */
export function watchForPrompt(
  docker: Docker,
  context: TaskContext & { readonly lockId: string },
  migration: Docker.Container,
): PromptWatch {
  let isWaiting = false;
  let watcher: Promise<Docker.Container> | undefined;
  const timer = setTimeout(() => {
    watcher = startTask(docker, context, {
      command: ["sh", "-c", readScript("cli/migrations/await-prompt.sh"), "sh", migration.id],
      user: "0",
      capabilities: ["SYS_PTRACE", "DAC_OVERRIDE"],
      lockId: context.lockId,
      removesItself: true,
    });
    watcher
      .then(async (container) => {
        isWaiting = (await container.wait()).StatusCode === 0;
      })
      .catch(() => {});
  }, FIRST_LOOK_MS);
  return {
    isWaiting: () => isWaiting,
    async close() {
      clearTimeout(timer);
      await watcher?.then((container) => container.remove({ force: true })).catch(() => {});
    },
  };
}
