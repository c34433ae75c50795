/** The Dockerfile that `init` writes, really built with each package manager. */
import { randomUUID, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { basename } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { send } from "../support/http.ts";
import { docker, HOST, OUTSIDE } from "../support/lab.ts";
import { newcomers } from "../support/newcomer.ts";

const open = newcomers();

const MANAGERS = {
  npm: ["npm install"],
  pnpm: ["pnpm add", "pnpm@12.30.1"],
  "Yarn 1": ["yarn add", "yarn@1.22.22"],
  "Yarn 4": ["yarn add firsthop@file:", "@yarnpkg/cli-dist@4.19.0"],
  Bun: ["bun add", "bun@1.5.0"],
};
const PNPM_SETTINGS = 'minimumReleaseAge: 0\nallowBuilds:\n  "native@file:vendor/native-1.0.0.tgz": true\n';
const SETTINGS = {
  pnpm: { "pnpm-workspace.yaml": PNPM_SETTINGS },
  "Yarn 4": {
    ".yarnrc.yml": "nodeLinker: node-modules\nnpmMinimalAgeGate: 0\nenableScripts: true\n",
    "yarn.lock": "",
  },
};

/** Stands for a native module: its install script makes the file that it loads. */
const NATIVE = {
  "vendor/native/package.json": {
    name: "native",
    version: "1.0.0",
    main: "compiled.js",
    scripts: { install: "node compile.js" },
  },
  "vendor/native/compile.js": `require("fs").writeFileSync("compiled.js", 'exports.native = "compiled";');`,
};

/** As Prisma does, it writes into an installed package, from a file of the app's. */
const GENERATE = `const fs = require("fs"), path = require("path");
fs.copyFileSync("schema.json", path.join(path.dirname(require.resolve("plain")), "client.json"));`;

/** Counts the builds, in the cache that bundlers use. */
const COUNT = `const fs = require("fs");
fs.mkdirSync("node_modules/.cache", { recursive: true });
fs.appendFileSync("node_modules/.cache/builds", "+");
fs.copyFileSync("node_modules/.cache/builds", "dist/builds");`;

/** It builds with one development package, migrates with a second, and installs git's hooks with a third. */
function appFiles(folder, { scripts, dependencies, devDependencies } = {}) {
  const vendor = `file:${folder ? "../../" : "./"}vendor`;
  return {
    ...NATIVE,
    "vendor/plain/package.json": { name: "plain", version: "1.0.0" },
    "vendor/plain/index.js": 'exports.client = require("./client.json");',
    [`${folder}package.json`]: {
      // The name is part of the cache's, which outlasts a test.
      name: `shop${randomUUID().slice(0, 8)}`,
      version: "1.0.0",
      type: "module",
      trustedDependencies: ["native"],
      scripts: {
        build: "node --env-file=.env count.cjs && json5 -o dist/settings.json settings.json5",
        serve: "node main.js",
        prepare: "husky",
        postinstall: "json5 --version && node generate.cjs",
        ...scripts,
      },
      dependencies: { native: `${vendor}/native-1.0.0.tgz`, plain: `${vendor}/plain`, ...dependencies },
      devDependencies: { husky: "^9.1.7", json5: "^2.2.3", ...devDependencies },
    },
    [`${folder}generate.cjs`]: GENERATE,
    [`${folder}count.cjs`]: COUNT,
    [`${folder}schema.json`]: '"generated"',
    [`${folder}settings.json5`]: "{ greeting: 'built' }",
    [`${folder}dist/.keep`]: "",
    [`${folder}main.js`]: `import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createLimiter } from "firsthop/middleware";
import { native } from "native";
import { client } from "plain";
import settings from "./dist/settings.json" with { type: "json" };
${dependencies?.words ? 'import { word } from "words";' : 'const word = "alone";'}
const text = [settings.greeting, word, native, client, readFileSync("dist/builds"), typeof createLimiter].join(" ");
createServer((_, response) => response.end(text)).listen(3000);
process.on("SIGTERM", () => process.exit(42));`,
  };
}

const commandOf = (manager) => manager.toLowerCase().replace(/ \d/, "");

async function initialized(files, manager, folder = ".") {
  const app = open(files, { folder });
  await app.sh(`cd ${app.path("vendor")} && npm pack --silent ./native && rm -r native`);
  const [add, program] = MANAGERS[manager];
  // Yarn 1 looks for a workspace's tarball from the working directory, by its path from the root.
  const isAddedFromRoot = manager === "Yarn 1" && folder !== ".";
  if (isAddedFromRoot) {
    const manifest = JSON.parse(app.read(`${folder}/package.json`));
    manifest.dependencies.firsthop = `file:./${basename(app.tarball)}`;
    app.write(`${folder}/package.json`, manifest);
  }
  await app.install(isAddedFromRoot ? "cd ../.. && yarn install #" : add, program);
  await app.sh("firsthop init --no-workflows");
  await app.sh(
    "mkdir -p backups/first && echo rows >backups/first/postgres.dump && echo A=b | tee .env >.env.production",
  );
  onTestFinished(() => docker("rmi", "-f", "shop:1", "shop:build"));
  return app;
}

/** Gives the install commands that ran, and were not taken from the cache. */
async function build(app, options = "--tag shop:1") {
  const output = await app.sh(
    `docker build --progress plain --build-arg NODE_IMAGE=$FIRSTHOP_NODE_IMAGE --file Dockerfile ${options} ${app.directory}`,
  );
  const installs = output.matchAll(
    /^(#\d+) \[.*\] RUN .*\b((?:npm|pnpm|yarn|bun) (?:ci|install|workspaces).*)/gm,
  );
  return [...installs].filter(([, step]) => !output.includes(`\n${step} CACHED`)).map(([, , line]) => line);
}

/** Also expects the app itself to get the stop signal. */
async function expectToServe(text) {
  const id = await docker("run", "-d", "--init", "--read-only", "-p", "8171:3000", "shop:1");
  onTestFinished(() => docker("rm", "-f", id));
  await vi.waitFor(async () => expect((await send(`http://${HOST}:8171`)).text).toBe(text), 15_000);
  await docker("stop", id);
  expect(await docker("wait", id)).toBe("42");
}

async function expectToMigrate(app) {
  const words = JSON.parse(/migrate: (\[.*\]),/.exec(app.read(`${app.folder}/stacks/environments.ts`))[1]);
  expect(await docker("run", "--rm", "--read-only", "--tmpfs", "/tmp", "shop:1", ...words)).toMatch(
    /^1\.2\.3$/m,
  );
}

async function expectNothingUnwanted(app) {
  await build(app, "--target build --tag shop:build");
  const secret = "cdktf|constructs|dockerode|postgres.dump|env.production|env.firsthop";
  for (const [image, unwanted] of [
    ["shop:1", `${secret}|/husky/|/json5/|/.cache/`],
    ["shop:build", secret],
  ]) {
    const files = `find /app -type f -size +0 | grep -vE "/firsthop/dist/|/cdktf.json" | grep -E "${unwanted}|/.env$" || true`;
    expect(await docker("run", "--rm", image, "sh", "-c", files)).toBe("");
    // Native programs, such as Vite+, stop if the system has no root certificates.
    const roots = await docker("run", "--rm", image, "cat", "/etc/ssl/certs/ca-certificates.crt");
    expect(new X509Certificate(roots).ca).toBe(true);
  }
}

test.each(Object.keys(MANAGERS))("%s, alone", async (manager) => {
  const run = `${commandOf(manager)} run`;
  const scripts = { start: `${run} serve`, "db:migrate": "sh migrate.sh", apply: "semver 1.2.3" };
  const files = appFiles("", { scripts, devDependencies: { semver: "^7.7.0" } });
  const app = await initialized({ ...files, ...SETTINGS[manager], "migrate.sh": `${run} apply` }, manager);
  expect((await build(app)).length).toBeGreaterThanOrEqual(2);
  await expectToServe("built alone compiled generated + function");
  await expectToMigrate(app);
  await expectNothingUnwanted(app);

  app.write("settings.json5", "{ greeting: 'changed' }").write("schema.json", '"regenerated"');
  expect(await build(app)).toEqual([]);
  await expectToServe("changed alone compiled regenerated ++ function");
});

test.each(Object.keys(MANAGERS))("%s, in a workspace", async (manager) => {
  const run = `${commandOf(manager)} run`;
  const member = ["npm", "Yarn 1"].includes(manager) ? "*" : "workspace:*";
  const library = (name, dependencies) => ({
    name,
    version: "1.0.0",
    type: "module",
    main: "built.js",
    scripts: { build: "node source.js >built.js" },
    dependencies,
  });
  const printing = (word) => `console.log(\`export const word = "${word}";\`);`;
  const scripts = {
    start: `${run} with-env ${manager === "npm" ? "-- " : ""}node main.js`,
    "with-env": "dotenv -e ../../.env --",
  };
  const files = {
    ...SETTINGS[manager],
    "package.json": {
      name: "root",
      private: true,
      trustedDependencies: ["native"],
      devDependencies: { "dotenv-cli": "^10.0.0" },
      ...(manager !== "pnpm" && { workspaces: ["apps/*", "packages/*", "packages/later/*"] }),
    },
    ...(manager === "pnpm" && {
      "pnpm-workspace.yaml": `packages: [apps/*, packages/*, packages/later/*]\n${PNPM_SETTINGS}`,
    }),
    "packages/words/package.json": library("words"),
    "packages/words/source.js": printing("together"),
    "packages/db/package.json": {
      name: "db",
      version: "1.0.0",
      scripts: { migrate: `${run} apply`, apply: "dotenv -e ../../.env -- semver 1.2.3" },
      devDependencies: { semver: "^7.7.0" },
    },
    ...appFiles("apps/web/", { scripts, dependencies: { words: member, db: member } }),
  };
  const app = await initialized(files, manager, "apps/web");
  expect((await build(app)).length).toBeGreaterThanOrEqual(2);
  await expectToServe("built together compiled generated + function");
  await expectToMigrate(app);
  await expectNothingUnwanted(app);

  app.write("apps/web/settings.json5", "{ greeting: 'changed' }");
  app.write("packages/words/source.js", printing("joined"));
  expect(await build(app)).toEqual([]);
  await expectToServe("changed joined compiled generated ++ function");

  app.write("packages/later/added/package.json", library("added"));
  app.write("packages/later/added/source.js", printing("later"));
  app.write("packages/words/package.json", library("words", { added: member }));
  app.write("packages/words/source.js", `import { word } from "added"; ${printing("$" + "{word}")}`);
  await app.sh(`cd ${app.directory} && ${commandOf(manager)} install`);
  await build(app);
  await expectToServe("changed later compiled generated +++ function");
});

test("Next.js keeps its compiler's cache from one build to the next, and no data that it fetched", async () => {
  let answer = "of-staging";
  const api = createServer((_, response) => response.end(answer)).listen(0, OUTSIDE);
  await once(api, "listening");
  onTestFinished(() => api.close());
  const app = open({
    "package.json": {
      name: `shop${randomUUID().slice(0, 8)}`,
      scripts: { build: "find .next/cache/turbopack/ -type f | wc -l >cached && next build" },
      dependencies: { next: "^16.5.3", react: "^19.3.1", "react-dom": "^19.3.1" },
    },
    "app/layout.js": "export default ({ children }) => <html><body>{children}</body></html>;",
    "app/page.js": `export default async () =>
  (await fetch("http://${OUTSIDE}:${api.address().port}", { cache: "force-cache" })).text();`,
  });
  await app.install("npm install");
  await app.sh("firsthop init --no-workflows --no-install");
  onTestFinished(() => docker("rmi", "-f", "shop:1"));
  const inImage = (line) => docker("run", "--rm", "shop:1", "sh", "-c", line);
  const answers = "grep -rhoE 'of-(staging|production)' .next | sort -u";
  await build(app);
  expect([await inImage("cat cached"), await inImage(answers)]).toEqual(["0", "of-staging"]);

  answer = "of-production";
  app.write("app/other/page.js", 'export default () => "other";');
  expect(await build(app)).toEqual([]);
  expect(Number(await inImage("cat cached"))).toBeGreaterThan(0);
  expect(await inImage(answers)).toBe("of-production");
  expect(await inImage("ls -A .next")).not.toMatch(/^cache$/m);
});
