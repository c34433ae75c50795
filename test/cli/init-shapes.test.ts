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

test("a start:prod script starts the app, and an own Dockerfile that would lack the tarball is named", async () => {
  const dependencies = { express: "5", firsthop: "file:firsthop-0.3.0.tgz" };
  const manifest = { scripts: { "start:prod": "node dist/index.js" }, dependencies };
  const generated = await init({ "package.json": manifest });
  expect(generated.app.read("Dockerfile")).toContain('CMD ["node", "dist/index.js"]');
  const stepsWith = async (Dockerfile) => (await init({ "package.json": manifest, Dockerfile })).steps;
  expect(await stepsWith("COPY package.json ./\nRUN npm ci\nCOPY . .")).toContain(
    "must copy firsthop-0.3.0.tgz",
  );
  expect(generated.steps + (await stepsWith("COPY . .\nRUN npm ci"))).not.toContain("must copy");
});

test("a driver that cannot reach the built-in Postgres is named", async () => {
  const { steps } = await init({ "package.json": withPackages(["next", "@vercel/postgres"]) });
  expect(steps).toContain("@vercel/postgres reaches only Neon's servers");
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

describe("scripts are followed to the programs that they run", () => {
  const db = {
    name: "@acme/db",
    scripts: {
      migrate: "pnpm with-env drizzle-kit migrate",
      "with-env": "dotenv -e ../../.env --",
      "db:migrate": "drizzle-kit push",
      serve: "node db.js",
    },
    devDependencies: { "drizzle-kit": "1", eslint: "9" },
  };
  const scripts = {
    "with-env": "dotenv -e ../../.env --",
    serve: "node main.js",
    both: "node one.js; node two.js",
    prehooked: "node before.js",
    hooked: "node main.js",
    typed: "tsx main.ts",
    loop: "pnpm loop",
  };
  const workspace = (start) => ({
    "package.json": {
      packageManager: "pnpm@10.19.0",
      scripts: { "db:up": "turbo -F @acme/db migrate" },
      devDependencies: { "dotenv-cli": "10", turbo: "2" },
    },
    "pnpm-workspace.yaml": "packages: [apps/*, packages/*]",
    "packages/db/package.json": db,
    "packages/db/template/package.json": "{{ not JSON }}",
    "apps/web/package.json": {
      scripts: { ...scripts, start },
      dependencies: { "@acme/db": "workspace:*" },
      devDependencies: { tsx: "4", dotenv: "17", vitest: "5" },
    },
  });
  const inDb = "cd ../../packages/db &&";

  test.for([
    ["pnpm with-env node main.js", "node main.js", ""],
    ["A=b npm run -s serve -- --port 1", "env A=b node main.js --port 1", ""],
    ["cross-env A=b env-cmd -f .env.local yarn serve", "env A=b node main.js", ""],
    [
      "dotenv -e settings.env -- npx tsx main.ts",
      "dotenv -e settings.env -- npx tsx main.ts",
      "tsx, dotenv, dotenv-cli",
    ],
    ["pnpm exec tsx -r dotenv/config main.ts", "tsx -r dotenv/config main.ts", "tsx, dotenv"],
    [
      "pnpm -w db:up && bun run serve",
      "(cd ../.. && cd packages/db && drizzle-kit migrate) && exec node main.js",
      "",
    ],
    ["yarn workspace @acme/db serve", `${inDb} exec node db.js`, ""],
    [
      "pnpm both || pnpm hooked",
      "(node one.js ; node two.js) || { node before.js && exec node main.js; }",
      "",
    ],
    [". ../../.env && node main.js | tee 'a && b'", "true && node main.js | tee 'a && b'", ""],
    ["concurrently pnpm:typed", "concurrently pnpm:typed", "tsx"],
    ["pnpm loop", "pnpm loop", ""],
  ])("%s", async ([start, line, kept]) => {
    const { app } = await init(workspace(start), "apps/web");
    const dockerfile = app.read("apps/web/Dockerfile");
    const words = JSON.parse(/^CMD (.*)/m.exec(dockerfile)[1]);
    expect(words).toEqual(/[&|]/.test(line) ? ["sh", "-c", line] : line.split(" "));
    const stay = /so they stay: (.*)\./.exec(dockerfile)[1].split(", ");
    expect(stay.filter((name) => name !== "drizzle-kit").join(", ")).toBe(kept);
    expect(stay).toContain("drizzle-kit");
    expect(dockerfile.includes("COPY --from=installer /opt/tools")).toBe(/pnpm|npx/.test(line));
    expect(app.read("apps/web/stacks/environments.ts")).toContain(
      `migrate: ["sh", "-c", "${inDb} exec drizzle-kit migrate"]`,
    );
  });
});
