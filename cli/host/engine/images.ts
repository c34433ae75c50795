import type Docker from "dockerode";
import { loginServerOf, registryOf } from "../../../stacks/description/images.ts";
import { dockerLogin } from "../../../stacks/engine/docker-config.ts";
import { Failure } from "../../terminal/failure.ts";
import { log } from "../../terminal/log.ts";
import { unlessMissing } from "./connect.ts";

type DialOptions = Parameters<Docker["modem"]["dial"]>[0];

/** Pulls an image, unless the engine has it. It may be public, or one that the user's `docker login` opens. */
export async function ensureImage(
  docker: Docker,
  image: string,
  given?: { username: string; password: string },
): Promise<void> {
  if (await unlessMissing(docker.getImage(image).inspect())) return;
  log(`Pulling ${image}`);
  const registry = registryOf(image);
  const login = given ?? dockerLogin(registry);
  const serveraddress = loginServerOf(registry);
  try {
    // A login that has expired must not keep a public image away.
    if (!login) await pull(docker, image);
    else await pull(docker, image, { ...login, serveraddress }).catch(() => pull(docker, image));
  } catch (error) {
    throw new Failure(
      `${image} could not be pulled (${(error as Error).message.trim()}), so what is running was left alone. Check the name, that the host reaches its registry, and your "docker login" if it is private.`,
    );
  }
}

/** A request that dockerode has no method for, or none that takes these parameters. */
export function request<T>(docker: Docker, options: Omit<DialOptions, "statusCodes">): Promise<T> {
  return new Promise((resolve, reject) =>
    docker.modem.dial({ ...options, statusCodes: { 200: true, 500: "server error" } }, (error, result) =>
      error ? reject(error) : resolve(result as T),
    ),
  );
}

async function pull(docker: Docker, image: string, authconfig?: object): Promise<void> {
  const progress = await docker.pull(image, authconfig ? { authconfig } : {});
  await new Promise((resolve, reject) =>
    docker.modem.followProgress(progress, (error) => (error ? reject(error) : resolve(null))),
  );
  await docker.getImage(image).inspect();
}
