import type { DataResource } from "../cdktf.ts";
import type { Stage } from "../resources/stage.ts";
import type { Releasing } from "../steps.ts";
import { expression } from "../terraform/templates.ts";
import { ASSETS_VOLUME } from "./component.ts";
import { hasAssets } from "./settings.ts";

/** The step that copies an image's assets, if it has any. A release of the same image does not run it. */
export function assetSteps(
  scope: Stage,
  image: string,
  releasing: Releasing,
  after: DataResource,
): DataResource[] {
  const { environment } = scope.site;
  if (!hasAssets(environment)) return [];
  const input = { image, folders: environment.app?.assets ?? {} };
  const volume = expression(`docker_volume.${ASSETS_VOLUME}[*].id`);
  return [
    scope.step(
      "assets",
      { ...input, ...releasing },
      { triggersReplace: { ...input, volume }, dependsOn: [after] },
    ),
  ];
}
