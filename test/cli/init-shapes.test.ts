/** What `init` makes of each kind of repository. test/long builds and deploys them. */
import { existsSync, globSync, readFileSync, rmSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { Project, succeeded } from "../support/project.ts";
import { REPO, run } from "../support/run.ts";

async function init(files, folder = ".") {
  const app = new Project();
  onTestFinished(() => app.remove());
  rmSync(app.path("cdktf.json"));
  for (const [file, content] of Object.entries(files))
    app.write(file, typeof content === "string" ? content : JSON.stringify(content));
  const args = [`${REPO}/dist/cli/main.js`, "init", "--no-install", "--json"];
  const { snippets, next } = JSON.parse(succeeded(await app.run("node", args, { cwd: app.path(folder) })));
  return { app, snippets, steps: next.join("\n") };
}

const AUTH = "export const auth = betterAuth({});";
const withPackages = (names, rest) => ({
  scripts: { build: "build", start: "node dist/server.js" },
  dependencies: Object.fromEntries(names.map((name) => [name, "^1.7.0"])),
  ...rest,
});

describe("every printed snippet is the manual's, but for its paths", () => {
  const withoutPaths = (text) => text.replace(/^\/\/ \S+\n/gm, "").replace(/"\.\.?\/[\w./]*"/g, "PATH");
  const manual = withoutPaths(
    globSync(`${REPO}/docs/*.md`)
      .map((page) => readFileSync(page, "utf8"))
      .join(""),
  );
  const frameworks = [
    "next",
    "@tanstack/react-start",
    "@sveltejs/kit",
    "nuxt",
    "@nestjs/core",
    "fastify",
    "hono",
    "express",
    "koa",
  ];

  test.each(frameworks)("%s", async (framework) => {
    for (const others of [[], ["better-auth", "drizzle-kit"], ["better-auth", "prisma"]]) {
      const { snippets } = await init({
        "package.json": withPackages([framework, ...others]),
        "tsconfig.json": {},
        "src/server/auth.ts": AUTH,
        "src/db/schema.ts": 'export const session = pgTable("session", {});',
      });
      const [made, mount] = snippets;
      expect(made.text).toMatch(
        others.length ? /^\/\/ src\/server\/auth.ts.*identify:/s : /export const limiter =/,
      );
      const imported = new URL(/"(\.[^"]*(auth|limiter))"/.exec(mount.text)[1], `file:///${mount.path}`);
      expect(`${imported.pathname}.ts`).toBe(`/${made.path}`);
      for (const { text } of snippets) expect(manual).toContain(`\n${withoutPaths(text)}\n\`\`\``);
    }
  });
});

test("a JavaScript app is shown JavaScript, with its own file names", async () => {
  const manifest = withPackages(["fastify", "better-auth"], {
    type: "module",
    scripts: { start: "node web.js" },
  });
  const { app, snippets } = await init({ "package.json": manifest, "web.js": "", "auth.js": AUTH });
  expect(snippets.map(({ path }) => path)).toEqual(["auth.js", "web.js"]);
  expect(snippets[1].text).toContain('from "./auth.js"');
  for (const { path, text } of snippets)
    succeeded(await app.write(path, text).run("node", ["--check", path]));
});

test("a repository with no Node app is shown no code, and gets no Node image", async () => {
  const { app, snippets, steps } = await init({ "package.json": {}, "main.go": "" });
  expect([snippets, existsSync(app.path("Dockerfile"))]).toEqual([[], false]);
  expect(app.read("stacks/environments.ts")).toContain("limiter: false");
  expect(steps).toContain("Write a Dockerfile");
  expect(app.read(".gitignore")).toContain("node_modules/");
});

test("a Better Auth that is too old for the plugin gets the limiter alone", async () => {
  const manifest = { dependencies: { next: "15", "better-auth": "~1.3.4" } };
  const { snippets, steps } = await init({
    "package.json": manifest,
    "lib/auth.ts": AUTH,
    "app/page.tsx": "",
    "tsconfig.json": {},
  });
  expect(snippets.map(({ path }) => path)).toEqual([
    "lib/limiter.ts",
    "instrumentation.ts",
    "app/healthz/route.ts",
  ]);
  expect(steps).toContain("Better Auth 1.3.4 is too old");
});

test("the steps name the table and the cookie cache's delay", async () => {
  const { steps } = await init({
    "package.json": withPackages(["next", "better-auth"]),
    "auth.ts": "betterAuth({\r\n session: { cookieCache: { enabled: true, maxAge: 60 * 60 } } })",
  });
  expect(steps).toMatch(/sessionChange.*acceptSignOutDelay: "3600s"/s);
  // Another of Better Auth's packages could bring the app a second version of its core.
  expect(steps).toMatch(/npm install .*cdktf/);
  expect(steps).not.toContain("@better-auth/");
});

test.each([
  ["pnpm-lock.yaml", "", "pnpm@11.20.0+sha512.abc", "pnpm@11.20.0 && pnpm install --frozen-lockfile"],
  ["yarn.lock", "# yarn lockfile v1", undefined, "yarn@1.22.22 && yarn install --frozen-lockfile"],
  ["yarn.lock", "__metadata:", "yarn@4.9.0", "@yarnpkg/cli-dist@4.9.0 && yarn install --immutable"],
  ["bun.lock", "", "bun@1.3.11", "bun@1.3.11 && bun install --frozen-lockfile"],
])(
  "the workflows of an app in a workspace with %s %j use its installer, from its folder",
  async (lockfile, text, packageManager, line) => {
    const files = {
      "package.json": { workspaces: ["apps/*"], packageManager },
      [lockfile]: text,
      "apps/web/package.json": withPackages(["express"], { engines: { node: ">=24" } }),
    };
    const { app } = await init(files, "apps/web");
    const workflows = globSync(app.path(".github/workflows/*"));
    expect(await run("actionlint", workflows)).toMatchObject({ code: 0, output: "" });
    const jobs = workflows.flatMap((file) => readFileSync(file, "utf8").split(/^ {2}(?=[\w-]+:$)/m));
    const withCode = jobs.filter((job) => /actions\/checkout|steps: \*/.test(job));
    expect(jobs.filter((job) => job.includes('working-directory: "apps/web"'))).toEqual(withCode);
    for (const job of withCode.filter((each) => each.includes("setup-node"))) {
      expect(job).toContain(`node-version: 24\n      - run: npm install --global --force ${line}`);
    }
    expect(app.read(".dockerignore")).toMatch(/^\*\*\/\.env\.production\napps\/web\/backups\/$/m);
  },
);

test.each([
  ["", "allowBuilds:\n  cpu-features: false\n  protobufjs: false\n  ssh2: false\n"],
  ["a: 1", "a: 1\nallowBuilds:\n  cpu-features: false\n  protobufjs: false\n  ssh2: false\n"],
  [
    "allowBuilds: # ours\r\n    'ssh2': true\r\n",
    "allowBuilds: # ours\r\n    cpu-features: false\r\n    protobufjs: false\r\n    'ssh2': true\r\n",
  ],
  [
    "allowBuilds: { ssh2: true, protobufjs: true }",
    "allowBuilds: { cpu-features: false, ssh2: true, protobufjs: true }",
  ],
])("pnpm is told not to build what the deploy packages bring, in %j", async (before, after) => {
  const { app } = await init({
    "package.json": { packageManager: "pnpm@11.20.0" },
    "pnpm-workspace.yaml": before,
  });
  expect(app.read("pnpm-workspace.yaml")).toBe(after);
});

test.for([
  [["next"], {}, '"/_next/static": "/app/.next/static"'],
  [
    ["next"],
    { "next.config.mjs": 'export default { output: "standalone", basePath: "/shop" };' },
    '"/shop/_next/static": "/app/.next/standalone/.next/static"',
  ],
  [["next"], { "next.config.mjs": "export default { basePath: process.env.BASE };" }, undefined],
  [["next"], { Dockerfile: "FROM node" }, undefined],
  [["@sveltejs/kit"], {}, '"/_app/immutable": "/app/build/client/_app/immutable"'],
  [["nuxt"], {}, '"/_nuxt": "/app/.output/public/_nuxt"'],
  [["@tanstack/react-start", "nitro"], {}, '"/assets": "/app/.output/public/assets"'],
  [["@tanstack/react-start"], {}, '"/assets": "/app/dist/client/assets"'],
])("the assets of %j with %j are %s", async ([packages, files, expected]) => {
  const { app } = await init({ "package.json": withPackages(packages), ...files });
  expect(/^ {2}assets: \{ (.*) \},$/m.exec(app.read("stacks/environments.ts"))?.[1]).toBe(expected);
});
