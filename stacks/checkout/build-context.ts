/** What `docker build` would send to the builder, worked out without Docker. */
import { createHash, type Hash } from "node:crypto";
import {
  closeSync,
  existsSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
} from "node:fs";
import { createRequire } from "node:module";
import { join, posix, resolve } from "node:path";

// The package's types describe an ES module, and it is CommonJS.
const dockerignore: typeof import("@balena/dockerignore").default = createRequire(import.meta.url)(
  "@balena/dockerignore",
);

export interface BuildSource {
  readonly context: string;
  /** Relative to the context, and not always inside it. */
  readonly dockerfile: string;
}

/** All but the group's write bit, which differs between checkouts of one commit with the machine's umask. */
const MODE_BITS = 0o7757;

export function dockerfileOf({ context, dockerfile }: BuildSource): string {
  return resolve(context, dockerfile);
}

/** One named after the Dockerfile takes the place of the context's. */
export function ignoreFileOf(source: BuildSource): string {
  const own = `${dockerfileOf(source)}.dockerignore`;
  return existsSync(own) ? own : resolve(source.context, ".dockerignore");
}

/** Changes whenever the builder would get something else, so that the image is rebuilt. */
export function hashBuildContext(source: BuildSource): string {
  const hash = createHash("sha256").update(readFileSync(dockerfileOf(source)));
  const buffer = Buffer.allocUnsafe(2 ** 20);
  for (const path of sentPaths(source)) {
    const file = join(source.context, path);
    const stats = lstatSync(file);
    if (stats.isSymbolicLink()) hash.update(`\0${path}\0link\0${readlinkSync(file)}`);
    else hash.update(`\0${path}\0${stats.mode & MODE_BITS}\0${stats.isFile() ? stats.size : "no file"}\0`);
    if (stats.isFile()) addContent(hash, file, buffer);
  }
  return hash.digest("hex");
}

/** Files, links and folders, empty ones included, in a fixed order. */
export function sentPaths(source: BuildSource): string[] {
  const { filter, exceptions } = ignoreRules(source);
  const inside = (folder: string): string[] =>
    readdirSync(join(source.context, folder), { withFileTypes: true })
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .flatMap((entry) => {
        const path = posix.join(folder, entry.name);
        const isSent = !filter.ignores(path);
        const mayHoldException = exceptions.some((start) => start.startsWith(path) || path.startsWith(start));
        const below = entry.isDirectory() && (isSent || mayHoldException) ? inside(path) : [];
        return isSent || below.length > 0 ? [path, ...below] : [];
      });
  return inside("");
}

/** Those of `paths`, relative to the context, that the builder would be sent if they existed. */
export function sentToBuilder(source: BuildSource, paths: readonly string[]): string[] {
  return ignoreRules(source).filter.filter(paths.filter((path) => !/^\.\.([/\\]|$)/.test(path)));
}

function ignoreRules(source: BuildSource) {
  const file = ignoreFileOf(source);
  const text = existsSync(file) ? new TextDecoder().decode(readFileSync(file)) : "";
  const exceptions = [...text.matchAll(/^[ \t]*![ \t]*(.+)/gm)].map(([, pattern = ""]) =>
    posix
      .join("/", pattern.trim())
      .slice(1)
      .replace(/[*?[\\].*/, ""),
  );
  // Docker takes these as plain characters, and the library would read them as a regular expression's.
  const rules = text.replace(/\\.|\[[^\]\n]*\]|([+(){}|])/g, (all, plain) => (plain ? `[${plain}]` : all));
  return { exceptions, filter: dockerignore({ ignorecase: false }).add(rules) };
}

function addContent(hash: Hash, file: string, buffer: Buffer): void {
  const descriptor = openSync(file, "r");
  for (let size = readSync(descriptor, buffer); size > 0; size = readSync(descriptor, buffer))
    hash.update(buffer.subarray(0, size));
  closeSync(descriptor);
}
