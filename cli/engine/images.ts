import type Docker from "dockerode";
import { Failure } from "../failure.ts";
import { unlessMissing } from "./connect.ts";

/** Pulls a public image, unless the engine has it. */
export async function ensureImage(docker: Docker, image: string): Promise<void> {
  if (await unlessMissing(docker.getImage(image).inspect())) return;
  console.error(`Pulling ${image}`);
  try {
    const progress = await docker.pull(image);
    await new Promise((resolve, reject) =>
      docker.modem.followProgress(progress, (error) => (error ? reject(error) : resolve(null))),
    );
    await docker.getImage(image).inspect();
  } catch (error) {
    throw new Failure(
      `${image} could not be pulled (${(error as Error).message.trim()}), so what is running was left alone. Check the name, and that the host reaches its registry.`,
    );
  }
}
