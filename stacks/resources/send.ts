import { TerraformVariable } from "../cdktf.ts";
import { lookForOwnImage } from "../engine/own-image.ts";
import { addressed } from "../terraform/elements.ts";
import { expression } from "../terraform/templates.ts";
import { hostTrigger, imageFromStep } from "./build.ts";
import type { PinnedImage } from "./images.ts";
import type { Stage } from "./stage.ts";

/** A step brings the image from this machine's engine, whenever its name stands for other content. */
export function sentImage(scope: Stage, image: string): PinnedImage {
  // In variables, which the record leaves out: a machine without the image must see no undeployed change.
  const variable = (name: string, value: string) => {
    addressed(new TerraformVariable(scope, name, { type: "string", default: value }));
    return `var.${name}`;
  };
  const found = lookForOwnImage(image);
  const fingerprint = expression(variable("firsthop_image", found.fingerprint));
  // CDKTF takes a brace for the start of a token.
  const lack = variable("firsthop_image_lack", found.lack.replaceAll("{", "(").replaceAll("}", ")"));
  const step = scope.step(
    "send",
    { image, fingerprint },
    { triggersReplace: { image, fingerprint, name: scope.site.environment.name, host: hostTrigger() } },
  );
  // Unlike a variable's validation, this stops a plan and lets a destroy through.
  step.addOverride("lifecycle.precondition", [
    { condition: expression(`${lack} == ""`), error_message: expression(lack) },
  ]);
  return imageFromStep(scope, step);
}
