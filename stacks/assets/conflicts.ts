import { posix } from "node:path";
import { ASSETS_SINCE } from "../../traefik/assets.ts";
import { isAtLeast } from "../../traefik/version.ts";
import { imageVersion } from "../description/images.ts";
import type { Problem } from "../description/problems.ts";
import type { Environment } from "../description/schema.ts";
import { hasAssets } from "./settings.ts";

const PREFIX = /^(\/[\w~@-][\w.~@-]*)+$/;

const isWithin = (inner: string, outer: string) => `${inner}/`.startsWith(`${outer}/`);

export function* assetConflicts(environment: Environment): Generator<Problem> {
  const { app, edge, join, swarm } = environment;
  if (!app || !hasAssets(environment)) return;
  const refuse = (message: string) => ({ path: "app.assets", message });
  if (swarm)
    yield refuse(
      "The files are copied out of the images that one host keeps, and a swarm spreads those over its nodes. Remove it, or run on one host.",
    );
  // A guest's deploy asks the edge that it joins.
  if (!join && !isAtLeast(imageVersion(edge.image), ASSETS_SINCE))
    yield refuse(
      `It needs Traefik ${ASSETS_SINCE.join(".")} or later, and edge.image is "${edge.image}". Use a newer image, or remove it.`,
    );
  const prefixes = Object.keys(app.assets);
  for (const [prefix, folder] of Object.entries(app.assets)) {
    const outer = prefixes.find((other) => other !== prefix && isWithin(prefix, other));
    const mounted = [...Object.values(app.volumes), ...app.writable].find((path) => isWithin(folder, path));
    if (!PREFIX.test(prefix))
      yield refuse(
        `"${prefix}" is not a URL prefix. Write it like "/_next/static", with no slash at its end.`,
      );
    else if (outer) yield refuse(`"${prefix}" is under "${outer}". Keep one of them.`);
    if (posix.normalize(folder) !== folder)
      yield refuse(`"${folder}" has a dot for a folder. Write the path out.`);
    else if (mounted)
      yield refuse(
        `"${folder}" is in ${mounted}, which is mounted over the image. Name a folder of the image.`,
      );
  }
}
