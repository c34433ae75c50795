/** What differs from one web framework to the next. */
import { posix } from "node:path";
import { type App, firstFile, sourceFiles, textOf } from "./app.ts";

export interface Framework {
  /** Its folder in templates/wiring. */
  readonly wiring: string;
  /** Whether a bundler resolves its imports, which then need no extension. */
  readonly isBundled?: boolean;
  /** What a build on a laptop leaves behind. */
  readonly output: readonly string[];
  /** The command line that serves it in production, if package.json cannot be trusted to have one. */
  readonly start?: string;
  /** A folder that holds all that the server needs, packages included. */
  readonly bundle?: string;
  readonly afterBuild?: readonly string[];
  /** Folders that it writes to as it runs. */
  readonly writable?: readonly string[];
  /** Variables that must hold the environment's own URL. */
  readonly urlNames?: readonly string[];
  /** A file that the server loads as it starts, with whatever it imports. */
  readonly config?: string;
  readonly notes?: readonly string[];
}

const NITRO = { start: "node .output/server/index.mjs", bundle: ".output" };

const BY_PACKAGE: Record<string, (app: App) => Framework> = {
  next,
  "@tanstack/react-start": ({ packages, scripts }) => ({
    wiring: "start",
    isBundled: true,
    output: [".output", ".nitro", ".tanstack", "dist"],
    ...((scripts.start ? scripts.start === NITRO.start : packages.has("nitro")) && NITRO),
  }),
  "@sveltejs/kit": ({ packages }) => ({
    wiring: "sveltekit",
    isBundled: true,
    output: [".svelte-kit", "build"],
    start: "node build",
    urlNames: ["ORIGIN"],
    notes: packages.has("@sveltejs/adapter-node")
      ? []
      : ["Install @sveltejs/adapter-node and make it SvelteKit's adapter: the image runs what it builds."],
  }),
  nuxt: () => ({ wiring: "nuxt", isBundled: true, output: [".nuxt", ".output"], ...NITRO }),
  "@nestjs/core": ({ scripts }) => ({ wiring: "nest", output: ["dist"], start: scripts["start:prod"] }),
  fastify: (app) => plain("fastify", app),
  hono: (app) => plain("hono", app),
  express: (app) => plain("express", app),
};

/** Nothing, for a repository whose package.json is there only to deploy with. */
export function frameworkOf(app: App): Framework | undefined {
  const found = Object.entries(BY_PACKAGE).find(([name]) => app.packages.has(name));
  if (found) return found[1](app);
  return app.scripts.start || app.main ? plain("node", app) : undefined;
}

function plain(wiring: string, { scripts }: App): Framework {
  const served = /\b(dist|build|out)\//.exec(scripts.start ?? "")?.[1];
  return { wiring, output: scripts.build && served ? [served] : [] };
}

function next({ folder, scripts }: App): Framework {
  const config = firstFile(...sourceFiles("next.config"));
  const common = { wiring: "next", isBundled: true, output: [".next"] };
  const caches = (root: string) =>
    [".next/cache", ".next/server/route-cache"].map((path) => posix.join(root, path));
  if (!/^(?!\s*\/\/).*\boutput["']?\s*:.*["']standalone["']/m.test(textOf(config))) {
    const start = scripts.start ?? "next start";
    return { ...common, start, config, afterBuild: ["rm -rf .next/cache"], writable: caches(".") };
  }
  const root = posix.join(".next/standalone", folder);
  return {
    ...common,
    start: `node ${root}/server.js`,
    bundle: ".next/standalone",
    afterBuild: [
      "mkdir -p public",
      `cp -R public ${root}/`,
      `cp -R .next/static ${root}/.next/`,
      "rm -rf .next/cache",
    ],
    writable: caches(root),
  };
}
