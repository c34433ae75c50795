import { globSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { readJson } from "../../project/app.ts";
import type { App } from "./app.ts";

/** Where a workspace's packages are looked for. */
export const MANIFESTS = "{,*/,*/*/}package.json";

type Manifest = { name?: string } & Partial<Record<"scripts" | "dependencies" | "devDependencies", object>>;

/** The folders of the workspace's packages that must be built before the app, in that order. */
export function builtBefore({ manager, packages }: App): string[] {
  if (!manager.isWorkspace) return [];
  const files = globSync(MANIFESTS, { cwd: manager.root }).filter((file) => !file.includes("node_modules"));
  const unvisited = new Map(
    files.map((file) => {
      const manifest = readJson<Manifest>(join(manager.root, file));
      return [manifest.name, { ...manifest, folder: dirname(file).replaceAll(sep, "/") }];
    }),
  );
  const visit = (name: string): string[] => {
    const found = unvisited.get(name);
    if (!found) return [];
    unvisited.delete(name);
    const before = Object.keys({ ...found.dependencies, ...found.devDependencies }).flatMap(visit);
    return "build" in (found.scripts ?? {}) ? [...before, found.folder] : before;
  };
  return [...packages.keys()].flatMap(visit);
}
