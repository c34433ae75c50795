import {
  cpSync,
  existsSync,
  globSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { program } from "../../cli/program.ts";
import { commandsPage } from "../../scripts/commands-page.ts";
import { REPO, run } from "../support/run.ts";

const PAGES = [
  "README.md",
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  ...readdirSync(`${REPO}/docs`).map((name) => `docs/${name}`),
].filter((name) => name.endsWith(".md"));
const read = (page) => readFileSync(join(REPO, page), "utf8");
const isCode = (text, index) => text[index] === "`" || text.slice(0, index).split("```").length % 2 === 0;
const WIRING = globSync(`${REPO}/templates/wiring/**/*.ts`).map((file) => readFileSync(file, "utf8"));

test("every TypeScript sample compiles against the package's exports", { timeout: 120_000 }, async () => {
  // Inside the package, so that "firsthop/…" resolves as it does for users.
  const folder = `${REPO}/test/cli/samples/generated`;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const page of PAGES) {
    for (const [index, [, code]] of [...read(page).matchAll(/^```ts\n(.*?)^```/gms)].entries()) {
      if (!WIRING.includes(code))
        writeFileSync(`${folder}/${page.replaceAll("/", "-")}-${index + 1}.ts`, code);
    }
  }
  // What `init` prints is compiled where its first line says. test/long compiles it for frameworks not installed here.
  for (const framework of ["next", "start", "express", "hono", "node"]) {
    for (const file of globSync(`${REPO}/templates/wiring/{${framework}/*,auth,limiter}.ts`).sort(
      (a, b) => a.length - b.length,
    )) {
      const [, path] = /^\/\/ (\S+)/.exec(readFileSync(file, "utf8"));
      // A route's types come from the tree that Start generates.
      if (!path.startsWith("src/routes/")) cpSync(file, `${folder}/${framework}/${path}`);
    }
  }
  expect(readdirSync(folder).length).toBeGreaterThan(10);
  const { code, output } = await run("tsc", ["-p", dirname(folder)]);
  rmSync(folder, { recursive: true });
  expect(output).toBe("");
  expect(code).toBe(0);
});

test("the page of commands is as `npm run docs` would write it", () => {
  expect(read("docs/commands.md")).toBe(commandsPage());
});

test("every command line in the manual names a command and its flags", () => {
  const lines = PAGES.filter((page) => !/commands|CHANGELOG/.test(page)).flatMap((page) =>
    [...read(page).matchAll(/(?:^|`|npx |\| )firsthop ([a-z][^`#\n]*)(?=`|#|$)/gm)]
      .filter(({ index }) => isCode(read(page), index))
      .map(([, line]) => line.split(" -- ")[0].trim()),
  );
  const isKnown = (line) => {
    const words = line.split(" ");
    const top = program.commands.find((each) => each.name() === words[0]);
    const command = top?.commands.find((each) => each.name() === words[1]) ?? top;
    const flags = words.filter((word) => word.startsWith("--"));
    return command && flags.every((flag) => command.options.some(({ long }) => long === flag));
  };
  expect(lines.length).toBeGreaterThan(80);
  expect(lines.filter((line) => !isKnown(line))).toEqual([]);
});

test("every link leads to a file, and to a heading in it", () => {
  const anchors = (text) =>
    [...text.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        return !existsSync(join(REPO, target)) || (anchor && !anchors(read(target)).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
