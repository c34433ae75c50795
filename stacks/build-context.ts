import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

// The package's types describe an ES module, and it is CommonJS.
const dockerignore: typeof import("@balena/dockerignore").default = createRequire(import.meta.url)(
  "@balena/dockerignore",
);

/** A digest of what Docker would send to the builder, so that the image is rebuilt when that changes. */
export function hashBuildContext(context: string, dockerfile: string): string {
  const { rules, filter } = ignoreRules(context);
  const exceptions = [...rules.matchAll(/^\s*!\s*\/?([^\s*?[]*)/gm)].map(([, start]) => start as string);
  const hash = createHash("sha256").update(readFileSync(join(context, dockerfile)));

  const visit = (folder: string) => {
    for (const name of readdirSync(join(context, folder)).sort()) {
      const path = folder ? `${folder}/${name}` : name;
      const file = join(context, path);
      const stats = lstatSync(file);
      const ignored = filter.ignores(path);
      if (stats.isDirectory()) {
        const mayHoldException = exceptions.some((start) => start.startsWith(path) || path.startsWith(start));
        if (!ignored || mayHoldException) visit(path);
      } else if (!ignored && (stats.isFile() || stats.isSymbolicLink())) {
        const content = stats.isFile() ? readFileSync(file) : readlinkSync(file);
        hash.update(`\0${path}\0${stats.mode & 0o100}\0${content.length}\0`).update(content);
      }
    }
  };
  visit("");
  return hash.digest("hex");
}

/** Those of `paths`, relative to the context, that the builder would be sent. */
export function sentToBuilder(context: string, paths: readonly string[]): string[] {
  return ignoreRules(context).filter.filter(paths.filter((path) => !path.startsWith("..")));
}

function ignoreRules(context: string) {
  const ignoreFile = join(context, ".dockerignore");
  const rules = existsSync(ignoreFile) ? readFileSync(ignoreFile, "utf8").replace(/^\uFEFF/, "") : "";
  return { rules, filter: dockerignore({ ignorecase: false }).add(rules) };
}
