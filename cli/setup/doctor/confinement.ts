import type Docker from "dockerode";
import { runTask, type TaskContext } from "../../host/engine/task.ts";
import { reasonOf } from "../../terminal/failure.ts";

/** Runs a container as firsthop confines them all and, if that fails, a plain one to tell why. */
export async function confinementFaults(docker: Docker, context: TaskContext): Promise<string[]> {
  const refusal = await failureOf(docker, context, false);
  if (!refusal) return [];
  if (await failureOf(docker, context, true))
    return [`It cannot run ${context.toolsImage} (${refusal}). Check that "docker run" works on the host.`];
  return [
    `It refuses a container that has init and no-new-privileges (${refusal}), as Docker from Snap does. Install Docker from Docker's own packages or your distribution's.`,
  ];
}

function failureOf(docker: Docker, context: TaskContext, isUnconfined: boolean): Promise<string> {
  return runTask(docker, context, { command: ["true"], isUnconfined }).then(
    ({ code, output }) => (code === 0 ? "" : output || (code ? `exit code ${code}` : "no exit in a minute")),
    (error) => reasonOf(error).trim(),
  );
}
