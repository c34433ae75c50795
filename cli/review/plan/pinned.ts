/** Which firsthop a revision asks for. Its stacks cannot say, since both revisions run the installed one. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { at } from "../../../stacks/terraform/templates.ts";
import { readJson } from "../../project/project.ts";

const READERS: Readonly<Record<string, (file: string) => unknown[]>> = {
  "package.json": inManifest,
  "package-lock.json": inNpmLock,
  "npm-shrinkwrap.json": inNpmLock,
  "pnpm-lock.yaml": inTextLock,
  "yarn.lock": inTextLock,
  "bun.lock": inTextLock,
};

/** The files in `folder` that both trees have, and in which they ask for another firsthop. */
export function repinnedFiles(trees: readonly [string, string], folder: string): string[] {
  return Object.entries(READERS).flatMap(([name, read]) => {
    const files = trees.map((tree) => join(tree, folder, name));
    if (!files.every(existsSync)) return [];
    const [one, other] = files.map((file) => JSON.stringify(read(file)));
    return one === other ? [] : [join(folder, name)];
  });
}

function inManifest(file: string): unknown[] {
  const manifest = readJson(file);
  return ["dependencies", "devDependencies"].flatMap((kind) => at(manifest, kind, "firsthop") ?? []);
}

function inNpmLock(file: string): unknown[] {
  return Object.entries(readJson<{ packages?: object }>(file).packages ?? {})
    .filter(([path]) => /(^|\/)node_modules\/firsthop$/.test(path))
    .map(([, { version, resolved, integrity }]) => [version, resolved, integrity]);
}

/** An entry is a line and those indented under it. Only its own source counts, and not its dependencies. */
function inTextLock(file: string): unknown[] {
  const entries = readFileSync(file, "utf8").matchAll(
    /^( *)(?:"firsthop": \[)?["']?firsthop@.*(\r?\n\1 .*)*/gm,
  );
  return [...entries].map(([entry]) =>
    entry.match(/firsthop@[^\s"'(]+|^ +(version|resolved|resolution|checksum)\b.*|sha512-[\w+/=]+/gm),
  );
}
