/** What differs from one web framework to the next. */
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { isAtLeast } from "../../../traefik/version.ts";
import { type App, firstFile, packageVersion, sourceFiles, textOf } from "./app.ts";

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
  /** The URL prefix of its hashed files, and their folder. Absent where its configuration moves them. */
  readonly assets?: { readonly prefix: string; readonly folder: string } | undefined;
  /** Whether its build needs the key that keeps Server Actions' IDs. */
  readonly hasServerActions?: boolean;
  /** Folders that it writes to as it runs. */
  readonly writable?: readonly string[];
  /** Whether it writes over files of its build, which a folder in memory would hide. */
  readonly rewritesBuild?: boolean;
  /** Why a second replica would give wrong answers. */
  readonly whyOneReplica?: string;
  /** Variables that must hold the environment's own URL. */
  readonly urlNames?: readonly string[];
  /** A file that the server loads as it starts, with whatever it imports. */
  readonly config?: string;
  readonly notes?: readonly string[];
}

const NITRO = { start: "node .output/server/index.mjs", bundle: ".output" };

const BY_PACKAGE: Record<string, (app: App) => Framework> = {
  next,
  "@tanstack/react-start": tanstackStart,
  "@sveltejs/kit": ({ packages }) => ({
    wiring: "sveltekit",
    isBundled: true,
    output: [".svelte-kit", "build"],
    start: "node build",
    urlNames: ["ORIGIN"],
    assets: sets(["svelte.config", "vite.config"], "appDir|base|out")
      ? undefined
      : { prefix: "/_app/immutable", folder: "build/client/_app/immutable" },
    notes: packages.has("@sveltejs/adapter-node")
      ? []
      : ["Install @sveltejs/adapter-node and make it SvelteKit's adapter: the image runs what it builds."],
  }),
  nuxt: () => ({
    wiring: "nuxt",
    isBundled: true,
    output: [".nuxt", ".output"],
    ...NITRO,
    assets: sets(["nuxt.config"], "buildAssetsDir|baseURL|cdnURL|output")
      ? undefined
      : { prefix: "/_nuxt", folder: ".output/public/_nuxt" },
  }),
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

/** Whether one of these configuration files has one of the options, which are a pattern. */
export function sets(stems: readonly string[], options: string): boolean {
  const setting = new RegExp(`^(?!\\s*//).*\\b(${options})["']?\\s*[:,}]`, "m");
  return stems.some((stem) => setting.test(textOf(...sourceFiles(stem))));
}

function tanstackStart({ packages, scripts }: App): Framework {
  const isNitro = scripts.start ? scripts.start === NITRO.start : packages.has("nitro");
  const hasNitro = isNitro || packages.has("nitro") || scripts.start?.includes(".output/");
  return {
    wiring: "start",
    isBundled: true,
    output: [".output", ".nitro", ".tanstack", "dist"],
    ...(isNitro && NITRO),
    assets:
      packages.has("vinxi") || sets(["vite.config"], "base|assetsDir|outDir")
        ? undefined
        : { prefix: "/assets", folder: hasNitro ? ".output/public/assets" : "dist/client/assets" },
  };
}

/** `root` is the folder that the server runs from. */
function nextAssets(root: string): Framework["assets"] {
  const basePath = /^(?!\s*\/\/).*\bbasePath["']?\s*:\s*["']((?:\/[\w-]+)*)["']\s*[,}\n]/m.exec(
    textOf(...sourceFiles("next.config")),
  )?.[1];
  if (sets(["next.config"], `assetPrefix|distDir${basePath === undefined ? "|basePath" : ""}`))
    return undefined;
  return { prefix: `${basePath ?? ""}/_next/static`, folder: posix.join(root, ".next/static") };
}

/** Older versions keep a regenerated page in the place of the prerendered one, and newer ones in a folder apart. */
function hasRouteCache(app: App): boolean {
  const installed = firstFile(...[".", app.manager.root].map((root) => join(root, "node_modules/next/dist")));
  if (installed) return existsSync(join(installed, "server/lib/route-cache-key.js"));
  return isAtLeast(packageVersion(app, "next"), [16, 5, 3]);
}

function next(app: App): Framework {
  const { folder, scripts } = app;
  const config = firstFile(...sourceFiles("next.config"));
  const common = {
    wiring: "next",
    isBundled: true,
    output: [".next"],
    hasServerActions: true,
    rewritesBuild: !hasRouteCache(app),
    whyOneReplica: sets(["next.config"], "cacheHandler")
      ? undefined
      : "Next.js keeps a cache in each, and revalidatePath reaches only one. More need a shared cacheHandler",
  };
  const caches = (root: string) =>
    [".next/cache", ".next/server/route-cache"].map((path) => posix.join(root, path));
  if (!/^(?!\s*\/\/).*\boutput["']?\s*:.*["']standalone["']/m.test(textOf(config))) {
    const start = scripts.start ?? "next start";
    return {
      ...common,
      start,
      config,
      afterBuild: ["rm -rf .next/cache"],
      writable: caches("."),
      assets: nextAssets("."),
    };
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
    assets: nextAssets(root),
  };
}
