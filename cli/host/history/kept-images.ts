/** A tag of the environment's own holds each recent image, whatever becomes of the name that it came by. */
import type Docker from "dockerode";
import { builtImageName } from "../../../stacks/components/app.ts";
import type { Owner } from "../../../stacks/names.ts";

/** Earlier versions kept one image, as `previous-…`. */
const KEPT_TAG = /:(kept|previous)-[0-9a-f]{12}$/;

export const isKeptTag = (name: string) => KEPT_TAG.test(name);

export function keptTag(owner: Owner, imageId: string): string {
  return `${builtImageName(owner)}:kept-${imageId.replace("sha256:", "").slice(0, 12)}`;
}

export async function keepImage(docker: Docker, owner: Owner, imageId: string): Promise<void> {
  const [repo, tag] = keptTag(owner, imageId).split(":") as [string, string];
  await docker.getImage(imageId).tag({ repo, tag });
}

export async function ownTags(docker: Docker, owner: Owner): Promise<{ name: string; imageId: string }[]> {
  const repo = builtImageName(owner);
  const images = await docker.listImages({ filters: { reference: [repo] } });
  return images.flatMap(({ Id, RepoTags }) =>
    (RepoTags ?? [])
      .filter((name) => name.startsWith(`${repo}:`) && isKeptTag(name))
      .map((name) => ({ name, imageId: Id })),
  );
}
