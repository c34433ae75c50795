import type Docker from "dockerode";
import { taskLabels } from "../../../stacks/components/task.ts";
import { lastLogLines, removeContainer } from "../../host/engine/containers.ts";
import { CONFINED, exitCode, type TaskContext } from "../../host/engine/task.ts";
import { reasonOf } from "../../terminal/failure.ts";

const TIMEOUT_MS = 60_000;

/** Runs a container as firsthop confines them all and, if that fails, a plain one to tell why. */
export async function confinementFaults(docker: Docker, context: TaskContext): Promise<string[]> {
  const refusal = await failureOf(docker, context, CONFINED);
  if (!refusal) return [];
  if (await failureOf(docker, context, {}))
    return [`It cannot run ${context.toolsImage} (${refusal}). Check that "docker run" works on the host.`];
  return [
    `It refuses a container that has init and no-new-privileges (${refusal}), as Docker from Snap does. Install Docker from Docker's own packages or your distribution's.`,
  ];
}

async function failureOf(
  docker: Docker,
  { owner, toolsImage }: TaskContext,
  settings: Docker.HostConfig,
): Promise<string | undefined> {
  let container: Docker.Container | undefined;
  try {
    container = await docker.createContainer({
      Image: toolsImage,
      Cmd: ["true"],
      Labels: taskLabels(owner),
      HostConfig: { ...settings, NetworkMode: "none", LogConfig: { Type: "json-file", Config: {} } },
    });
    await container.start();
    const code = await exitCode(container, TIMEOUT_MS);
    if (code === 0) return undefined;
    return (await lastLogLines(container, 3)).trim() || (code ? `exit code ${code}` : "no exit in a minute");
  } catch (error) {
    return reasonOf(error).trim();
  } finally {
    if (container) await removeContainer(container);
  }
}
