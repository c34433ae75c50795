/** The rules of docs/architecture.md that the linter cannot hold. */
import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { REPO } from "../support/run.ts";

const read = (file) => readFileSync(join(REPO, file), "utf8");
const { include } = JSON.parse(read("tsconfig.json"));
const SOURCE = include.flatMap((folder) => globSync(`${folder}/**/*.ts`, { cwd: REPO })).sort();

/** Types and `import()` count. */
const importsOf = (file) =>
  [...read(file).matchAll(/\b(?:from |import |import\(\s*)"(\.\.?\/[^"]+)"/g)]
    .map(([, path]) => join(dirname(file), path))
    .filter((path) => SOURCE.includes(path));

test("no import leads back to its own file", () => {
  const circles = [];
  const done = new Set();
  const follow = (file, trail) => {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(" > "));
    else if (!done.has(file)) {
      for (const next of new Set(importsOf(file))) follow(next, [...trail, file]);
      done.add(file);
    }
  };
  for (const file of SOURCE) follow(file, []);
  expect(SOURCE.flatMap(importsOf).length).toBeGreaterThan(SOURCE.length);
  expect(circles).toEqual([]);
});

test("the stacks name no path into the command", () => {
  const stacks = SOURCE.filter((file) => file.startsWith("stacks/"));
  expect(stacks).toContain("stacks/index.ts");
  expect(stacks.filter((file) => /\bcli\/|["'`]cli["'`]/.test(read(file)))).toEqual([]);
});

test("the package holds every script that the source reads", () => {
  const packed = globSync(JSON.parse(read("package.json")).files, { cwd: REPO });
  const scripts = include.flatMap((folder) => globSync(`${folder}/**/*.{awk,sh,sql}`, { cwd: REPO }));
  expect(scripts).toContain("valkey/start.sh");
  expect(packed).toEqual(expect.arrayContaining(scripts));
});

test('every export has its types for an app with moduleResolution "node", which ignores exports', () => {
  const { exports, typesVersions } = JSON.parse(read("package.json"));
  const modules = Object.entries(exports)
    .map(([name, to]) => [name, to.default ?? to])
    .filter(([, file]) => file.endsWith(".js"));
  expect(typesVersions["*"]).toEqual(
    Object.fromEntries(
      modules.map(([name, file]) => [name.slice(2), [file.slice(2).replace(/js$/, "d.ts")]]),
    ),
  );
});

test("Better Auth is a peer to pnpm and Yarn alone, as npm would hold an app without it to the ranges of its peers", () => {
  const { peerDependencies, peerDependenciesMeta } = JSON.parse(read("package.json"));
  expect([peerDependencies, peerDependenciesMeta]).toEqual([
    undefined,
    { "better-auth": { optional: true } },
  ]);
});
