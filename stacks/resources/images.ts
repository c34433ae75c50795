import { type Construct, Image } from "../cdktf.ts";
import { parseImage } from "../description/images.ts";
import { expression } from "../terraform/templates.ts";
import { onceAdmitted } from "./admission.ts";

/** Templates for an image, as its own engine knows it, and as another node can pull it. */
export interface PinnedImage {
  readonly id: string;
  readonly name: string;
  readonly reference: string;
}

/** Pulls an image. It stays on the host for a quick rollback. */
export function pulledImage(scope: Construct, id: string, name: string): PinnedImage {
  const image = onceAdmitted(new Image(scope, `image_${id}`, { name, keepLocally: true }));
  image.overrideLogicalId(id);
  // As the engine spells it. With the digest, every node runs the same image even if the tag moves.
  const { repository, tag, digest } = parseImage(name.replace(/^docker\.io\/(library\/)?/, "")) ?? {};
  const known = `docker_image.${id}.repo_digest`;
  const pin = digest
    ? `@${digest}`
    : expression(`startswith(${known}, "${repository}@") ? trimprefix(${known}, "${repository}") : ""`);
  return {
    id: expression(`docker_image.${id}.image_id`),
    name,
    reference: `${repository}${tag ? `:${tag}` : ""}${pin}`,
  };
}
