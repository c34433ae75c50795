/** What git and the image's build must leave out. */
import { posix } from "node:path";
import type { App } from "./app.ts";
import { buildContext, ENVIRONMENTS_FILE } from "./environments.ts";
import { addLines, type Change } from "./files.ts";
import type { Server } from "./server.ts";

const PRIVATE = [".firsthop/", "cdktf.out/", ".env.firsthop.*", ".env.production"];
const LOCAL = ["node_modules/", ".git/", ".github/", ".env", ".env.*", "*.tsbuildinfo", ".turbo/"];

export function ignoreInGit(): Change {
  // A folder of the app's own may be named backups too, further down.
  return addLines(".gitignore", ["node_modules/", ...PRIVATE, "/backups/"]);
}

/** Only what is private, if the Dockerfile is the team's own: it may copy anything else. */
export function ignoreInBuild(app: App, server: Server | undefined, isOwnDockerfile: boolean): Change {
  const folder = server ? app.folder : "";
  const anywhere = (pattern: string) => (server && app.manager.isWorkspace ? `**/${pattern}` : pattern);
  const here = (path: string) => posix.join(folder, path);
  const output = (server?.framework.output ?? []).map((path) =>
    (path.startsWith(".") ? anywhere : here)(`${path}/`),
  );
  // A new volume starts with what the image has, which must not be a laptop's data.
  const databases = (server?.sqlite?.files ?? []).flatMap((name) => [`**/${name}`, `**/${name}-*`]);
  const local = isOwnDockerfile
    ? []
    : [...LOCAL.map(anywhere), ...output, ...databases, here(ENVIRONMENTS_FILE)];
  const file = posix.join(folder ? buildContext(app) : ".", ".dockerignore");
  return addLines(file, [...PRIVATE.map(anywhere), here("backups/"), ...local]);
}
