import type Docker from "dockerode";
import type { Migration } from "../../stacks/steps.ts";
import { migrate as run } from "../host/engine/migrate.ts";
import type { TaskContext } from "../host/engine/task.ts";
import { deployLock } from "./lock.ts";

export async function migrate(docker: Docker, context: TaskContext, migration: Migration): Promise<void> {
  const consequence = ", so the release stopped before any replica started";
  console.log(
    await run(docker, migration, { ...context, lockId: deployLock.id, consequence, say: console.log }),
  );
}
