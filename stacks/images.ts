import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { hashBuildContext, sentToBuilder } from "./build-context.ts";
import { App, type Construct, Image } from "./cdktf.ts";
import type { Environment } from "./description/environment.ts";
import { parseImage } from "./description/images.ts";
import { DescriptionError } from "./description/problems.ts";
import { addressed, expression, fromStack, literal, literals } from "./hcl.ts";
import { dockerName, labelsOf } from "./names.ts";
import { PRIVATE_DIRECTORY } from "./secrets/files.ts";
import { defined } from "./workloads/app.ts";

/** Templates for an image, as its own engine knows it, and as another node can pull it. */
export interface PinnedImage {
  readonly id: string;
  readonly reference: string;
}

/** Pulls an image. It stays on the host for a quick rollback. */
export function pulledImage(scope: Construct, id: string, name: string): PinnedImage {
  const image = new Image(scope, `image_${id}`, { name, keepLocally: true });
  image.overrideLogicalId(id);
  // As the engine spells it. With the digest, every node runs the same image even if the tag moves.
  const { repository, tag, digest } = parseImage(name.replace(/^docker\.io\/(library\/)?/, "")) ?? {};
  const known = `docker_image.${id}.repo_digest`;
  const pin = digest
    ? `@${digest}`
    : expression(`startswith(${known}, "${repository}@") ? trimprefix(${known}, "${repository}") : ""`);
  return {
    id: expression(`docker_image.${id}.image_id`),
    reference: `${repository}${tag ? `:${tag}` : ""}${pin}`,
  };
}

export function appImage(scope: Construct, environment: Environment): PinnedImage {
  const { image, build } = environment.app;
  if (!build) return pulledImage(scope, "app", image as string);
  checkContext(scope, environment, build);
  const args = defined(build.args);
  addressed(
    new Image(scope, "app_build", {
      // A tag of its own for each build: a reverted release must not share one with the build it replaces.
      name: `${dockerName(environment, "app")}:${expression("uuid()")}`,
      buildAttribute: {
        context: literal(fromStack(scope, build.context)),
        dockerfile: literal(build.dockerfile),
        target: build.target && literal(build.target),
        buildArgs: literals(args),
        label: labelsOf(environment, "app"),
      },
      triggers: {
        context: hashBuildContext(build.context, build.dockerfile),
        settings: literal(JSON.stringify([environment.name, build.target, args])),
      },
      lifecycle: { createBeforeDestroy: true, ignoreChanges: ["name", "build"] },
    }),
  );
  const id = expression("docker_image.app_build.image_id");
  return { id, reference: id };
}

function checkContext(
  scope: Construct,
  { id, secretsFile }: Environment,
  { context, dockerfile }: { context: string; dockerfile: string },
): void {
  const refuse = (message: string) => new DescriptionError([{ path: `${id}.app.build`, message }]);
  if (!existsSync(join(context, dockerfile))) {
    throw refuse(`${join(context, dockerfile)} does not exist. Name its folder, relative to cdktf.json.`);
  }
  const privatePaths = [PRIVATE_DIRECTORY, App.of(scope).outdir, ...(secretsFile ? [secretsFile] : [])];
  const exposed = sentToBuilder(
    context,
    privatePaths.map((path) => relative(context, path)),
  );
  if (exposed.length > 0) {
    throw refuse(
      `The build would be sent ${exposed.join(" and ")}, where secrets and state are kept. List them in ${join(context, ".dockerignore")}.`,
    );
  }
}
