/** The server of earlier releases' files: busybox's httpd, on a volume that only a deploy writes to. */
import type { AssetRoutes } from "../../traefik/assets.ts";
import type { Kind, Workload } from "../components/component.ts";
import type { Environment } from "../description/environment.ts";
import { dockerName } from "../names.ts";
import { readScript } from "../scripts.ts";
import { literal } from "../terraform/templates.ts";
import { CONTENT_TYPES } from "./content-types.ts";
import { hasAssets } from "./settings.ts";

export const ASSETS_VOLUME = "assets";
/** The link, in the volume, to the folder that has all the kept files. */
export const SERVED_LINK = "served";

const DIRECTORY = "/assets";
const PORT = 8080;

function serverWorkload(): Workload {
  const types = Object.entries(CONTENT_TYPES).map(([extension, type]) => `.${extension}:${type}`);
  const script = literal(readScript("stacks/assets/serve.sh"));
  return {
    role: "assets",
    user: "65534:65534",
    command: ["sh", "-c", script, "assets", DIRECTORY, String(PORT), ...types],
    env: {},
    networks: ["app"],
    mounts: [{ volume: ASSETS_VOLUME, target: DIRECTORY, readOnly: true }],
    readOnly: true,
    memoryMb: 64,
    healthCommand: ["sh", "-c", `netstat -ltn | grep -q ':${PORT} '`],
    startTimeoutMs: 60_000,
    stopTimeoutMs: 5000,
    init: true,
  };
}

export const assetsKind: Kind = {
  role: "assets",
  lifecycle: "server",
  title: "the asset server",
  interruption: {
    plan: "earlier releases' files get 404 while the asset server restarts",
    repair: "earlier releases' files get 404 for a few seconds",
  },
  volumes: (environment) => (hasAssets(environment) ? [{ key: ASSETS_VOLUME, isDisposable: true }] : []),
  describe: (environment) =>
    hasAssets(environment) ? [{ image: environment.toolsImage, workload: serverWorkload() }] : [],
};

export function assetRoutesOf(environment: Environment): AssetRoutes | undefined {
  if (!hasAssets(environment)) return undefined;
  return {
    prefixes: Object.keys(environment.app?.assets ?? {}).sort(),
    server: `http://${dockerName(environment, assetsKind.role)}:${PORT}`,
    root: `/${SERVED_LINK}`,
  };
}
