/** The Dockerfile that `init` writes, really built with each package manager. */
import { X509Certificate } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { send } from "../support/http.ts";
import { docker, HOST } from "../support/lab.ts";
import { newcomers } from "../support/newcomer.ts";

const open = newcomers();

const MANAGERS = {
  npm: ["npm install"],
  pnpm: ["pnpm add", "pnpm@12.30.1"],
  "Yarn 1": ["yarn add", "yarn@1.22.22"],
  "Yarn 4": ["yarn add firsthop@file:", "@yarnpkg/cli-dist@4.19.0"],
  Bun: ["bun add", "bun@1.5.0"],
};
const SETTINGS = {
  pnpm: { "pnpm-workspace.yaml": "minimumReleaseAge: 0\n" },
  "Yarn 4": { ".yarnrc.yml": "nodeLinker: node-modules\nnpmMinimalAgeGate: 0\n", "yarn.lock": "" },
};

/** It builds with one development package, migrates with a second, and installs git's hooks with a third. */
const appFiles = (folder, dependencies = {}) => ({
  [`${folder}package.json`]: {
    name: "shop",
    version: "1.0.0",
    type: "module",
    scripts: {
      build: "json5 -o dist/settings.json settings.json5",
      start: "node main.js",
      "db:migrate": "semver 1.2.3",
      prepare: "husky",
      postinstall: "json5 --version",
    },
    dependencies,
    devDependencies: { husky: "^9.1.7", json5: "^2.2.3", semver: "^7.7.0" },
  },
  [`${folder}settings.json5`]: "{ greeting: 'built' }",
  [`${folder}dist/.keep`]: "",
  [`${folder}main.js`]: `import { createServer } from "node:http";
import { createLimiter } from "firsthop/middleware";
import settings from "./dist/settings.json" with { type: "json" };
${dependencies.words ? 'import { word } from "words";' : 'const word = "alone";'}
createServer((_, response) => response.end([settings.greeting, word, typeof createLimiter].join(" "))).listen(3000);`,
});

async function expectToServe(app, manager, { context = ".", text }) {
  await app.install(...MANAGERS[manager]);
  await app.sh("firsthop init --no-workflows");
  expect(app.read(`${app.folder}/stacks/environments.ts`)).toContain('migrate: ["semver", "1.2.3"]');
  await app.sh(
    "mkdir -p backups/first && echo rows >backups/first/postgres.dump && echo A=b >.env.production",
  );

  const build = `docker build --build-arg NODE_IMAGE=$FIRSTHOP_NODE_IMAGE --file Dockerfile ${context}`;
  await app.sh(`${build} --tag shop:1 && ${build} --target build --tag shop:build`);
  onTestFinished(() => docker("rmi", "shop:1", "shop:build"));
  const unwanted = "cdktf|constructs|dockerode|/husky/|/json5/|postgres.dump|env.production|env.firsthop";
  const files = `find /app -type f | grep -vE "/firsthop/dist/|/cdktf.json" | grep -E "${unwanted}" || true`;
  for (const image of ["shop:1", "shop:build"]) {
    expect(await docker("run", "--rm", image, "sh", "-c", files)).toBe("");
    // Native programs, such as Vite+, stop if the system has no root certificates.
    const roots = await docker("run", "--rm", image, "cat", "/etc/ssl/certs/ca-certificates.crt");
    expect(new X509Certificate(roots).ca).toBe(true);
  }

  expect(await docker("run", "--rm", "--read-only", "shop:1", "semver", "1.2.3")).toBe("1.2.3");
  const id = await docker("run", "-d", "--read-only", "-p", "8171:3000", "shop:1");
  onTestFinished(() => docker("rm", "-f", id));
  await vi.waitFor(async () => expect((await send(`http://${HOST}:8171`)).text).toBe(text), 15_000);
}

test.each(Object.keys(MANAGERS))("%s", (manager) =>
  expectToServe(open({ ...appFiles(""), ...SETTINGS[manager] }), manager, { text: "built alone function" }),
);

test.each(["npm", "pnpm"])(
  "an app in a workspace of %s, with a library that must be built first",
  (manager) => {
    const isPnpm = manager === "pnpm";
    const files = {
      "package.json": {
        name: "root",
        private: true,
        ...(!isPnpm && { workspaces: ["apps/*", "packages/*"] }),
      },
      ...(isPnpm && {
        "pnpm-workspace.yaml": `packages: [apps/*, packages/*]\n${SETTINGS.pnpm["pnpm-workspace.yaml"]}`,
      }),
      "packages/words/package.json": {
        name: "words",
        version: "1.0.0",
        type: "module",
        main: "built.js",
        scripts: { build: "cp source.js built.js" },
      },
      "packages/words/source.js": 'export const word = "together";',
      ...appFiles("apps/web/", { words: isPnpm ? "workspace:*" : "*" }),
    };
    return expectToServe(open(files, { folder: "apps/web" }), manager, {
      context: "../..",
      text: "built together function",
    });
  },
);
