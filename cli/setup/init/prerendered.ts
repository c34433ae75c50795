/** The pages that Next.js would render in the build, and that need what only the running app has. */
import { posix } from "node:path";
import { DRIVERS } from "./database.ts";
import { sets } from "./frameworks.ts";
import type { Sources } from "./sources.ts";

const PAGE = /^(src\/)?app\/(.*\/)?(page|layout|sitemap)\.[jt]sx?$/;
const IMPORT = /^\s*(?:import|export)\s+(?!type\b)(?:[^"';]*?\bfrom\s*)?["']([^"']+)["']/gm;
const IS_CLIENT = /^\s*["']use client["']/;
const IS_DYNAMIC = /\bexport const dynamic\b|\b(cookies|headers|connection)\(\)/;
const STORE_PACKAGES = [
  ...Object.values(DRIVERS).flat(),
  "node:sqlite",
  "drizzle-orm",
  "@prisma/client",
  "ioredis",
  "redis",
];
/** A file that validates all variables names the secrets, and uses none. */
const VALIDATOR = /(^|\/)env(\/\w+)?\.\w+$/;

/** With cacheComponents, Next.js refuses a page's `dynamic`. */
export const takesDynamicExport = () => !sets(["next.config"], "cacheComponents|dynamicIO");

/** `secrets` are the variables that the build has only stand-ins for. */
export function prerenderedPages({ code }: Sources, secrets: readonly string[]): string[] {
  const readsSecret = new RegExp(`\\benv\\.(${["DATABASE_URL", ...secrets].join("|")})\\b`);
  const needsRunTime = (path: string, seen: Set<string>): boolean => {
    const text = code.get(path) ?? "";
    if (seen.has(path) || IS_CLIENT.test(text) || VALIDATOR.test(path)) return false;
    seen.add(path);
    return (
      readsSecret.test(text) ||
      [...text.matchAll(IMPORT)].some(([, specifier = ""]) => {
        const file = candidates(path, specifier).find((each) => code.has(each));
        return file ? needsRunTime(file, seen) : isStore(specifier);
      })
    );
  };
  const found = [...code]
    .filter(([path, text]) => PAGE.test(path) && !IS_DYNAMIC.test(text))
    // A page with a parameter is prerendered only if it lists the values.
    .filter(([path, text]) => !path.includes("[") || text.includes("generateStaticParams"))
    .map(([path]) => path)
    .filter((path) => needsRunTime(path, new Set()));
  // A layout's setting holds for the pages under it.
  const layouts = found.filter((path) => /\/layout\.\w+$/.test(path));
  const isCovered = (path: string) =>
    !path.includes("/sitemap.") &&
    layouts.some((each) => each !== path && path.startsWith(`${posix.dirname(each)}/`));
  return found.filter((path) => !isCovered(path));
}

/** A driver, Prisma's generated client, or a workspace's package for the database. */
function isStore(specifier: string): boolean {
  return (
    STORE_PACKAGES.some((name) => `${specifier}/`.startsWith(`${name}/`)) ||
    /generated\/(prisma|client)|^@[\w-]+\/(db|database)(\/|$)/.test(specifier)
  );
}

function candidates(from: string, specifier: string): string[] {
  const bare = specifier.replace(/\.js$/, "").replace(/^[@~#]\//, "");
  const stems = specifier.startsWith(".") ? [posix.join(posix.dirname(from), bare)] : [`src/${bare}`, bare];
  const endings = ["ts", "tsx", "js", "jsx", "mjs"].flatMap((extension) => [
    `.${extension}`,
    `/index.${extension}`,
  ]);
  return stems.flatMap((stem) => ["", ...endings].map((ending) => stem + ending));
}
