import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { relative } from "node:path";
import { App, type Construct, type DataResource, Image } from "../cdktf.ts";
import { dockerfileOf, hashBuildContext, ignoreFileOf, sentToBuilder } from "../checkout/build-context.ts";
import { builtImageName } from "../components/app.ts";
import type { Build } from "../description/app-settings.ts";
import type { Environment } from "../description/environment.ts";
import { DescriptionError } from "../description/problems.ts";
import { PRIVATE_DIRECTORY } from "../secrets/files.ts";
import { allSecrets, secret } from "../secrets/names.ts";
import { versionExpression } from "../secrets/seed.ts";
import { ACTIONS_KEY, ACTIONS_KEY_VERSION } from "../secrets/server-actions.ts";
import { SETTLED_VOLUME } from "../steps.ts";
import { addressed, fromStack } from "../terraform/elements.ts";
import { expression, literal } from "../terraform/templates.ts";
import { buildArguments } from "./build-variables.ts";
import type { PinnedImage } from "./images.ts";
import type { Stage } from "./stage.ts";

/** A step builds the image under a tag of its own, and the provider then finds it on the engine. */
export function builtImage(scope: Stage, build: Build): PinnedImage {
  const { environment } = scope.site;
  checkContext(scope, environment, build);
  const args = buildArguments(environment, build);
  const keyVersion = build.secrets.includes(ACTIONS_KEY)
    ? { [ACTIONS_KEY_VERSION]: expression(versionExpression(environment, ACTIONS_KEY)) }
    : undefined;
  const input = {
    context: literal(fromStack(scope, build.context)),
    dockerfile: literal(fromStack(scope, dockerfileOf(build))),
    target: build.target && literal(build.target),
    args: { ...args, ...keyVersion },
    buildSecrets: Object.fromEntries(build.secrets.map((name) => [name, expression(secret(name))])),
    logins: environment.registries.map(({ address, username, passwordSecret }) => ({
      address,
      username: literal(username),
      password: expression(secret(passwordSecret)),
    })),
    cacheMb: build.cacheMb,
    sends: environment.app?.send || undefined,
    secrets: allSecrets(environment),
  };
  const triggersReplace = {
    context: hashBuildContext(build),
    settings: hash("sha256", JSON.stringify([environment.name, build.target, args, build.secrets])),
    host: hostTrigger(),
    ...keyVersion,
  };
  return imageFromStep(scope, scope.step("build", input, { triggersReplace }));
}

/** Changes whenever the image may have gone: on a new or pruned host, and after a deploy that failed. */
export function hostTrigger(): string[] {
  return [expression("docker_network.app.id"), expression(`docker_volume.${SETTLED_VOLUME}[*].id`)];
}

/** The image that the step has tagged with its own ID. */
export function imageFromStep(scope: Stage, step: DataResource): PinnedImage {
  const name = `${builtImageName(scope.site.environment)}:${step.id}`;
  addressed(new Image(scope, "app_build", { name, lifecycle: { createBeforeDestroy: true } }));
  const id = expression("docker_image.app_build.image_id");
  return { id, name, reference: id };
}

function checkContext(scope: Construct, { id, secretsFile }: Environment, build: Build): void {
  const refuse = (message: string) => new DescriptionError([{ path: `${id}.app.build`, message }]);
  if (!existsSync(build.context)) {
    throw refuse(`The context ${build.context} does not exist. Name a folder, relative to cdktf.json.`);
  }
  if (!existsSync(dockerfileOf(build))) {
    throw refuse(
      `${relative(".", dockerfileOf(build))} does not exist. Name the context relative to cdktf.json, and the Dockerfile relative to the context.`,
    );
  }
  const privatePaths = [PRIVATE_DIRECTORY, App.of(scope).outdir, ...(secretsFile ? [secretsFile] : [])];
  const exposed = sentToBuilder(
    build,
    privatePaths.map((path) => relative(build.context, path)),
  );
  if (exposed.length > 0) {
    throw refuse(
      `The build would be sent ${exposed.join(" and ")}, where secrets and state are kept. List them in ${relative(".", ignoreFileOf(build))}.`,
    );
  }
}
