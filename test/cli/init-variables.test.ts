/** What `init` makes of an app's variables, database and migration. test/long/init-variables.test.ts deploys it. */
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { dangerIn } from "../../cli/migrations/destructive.ts";
import { compareWithBase } from "../../cli/review/plan/compare.ts";
import { reviewOf } from "../../cli/review/plan/review.ts";
import { readApp } from "../../cli/setup/init/app.ts";
import { serverOf } from "../../cli/setup/init/server.ts";
import { REFUSE_STAND_INS, standInExports } from "../../cli/setup/init/stand-ins.ts";
import { stepsBeforeDeploy } from "../../cli/setup/init/steps.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { buildArguments } from "../../stacks/resources/build-variables.ts";
import { parseTemplate } from "../../stacks/terraform/templates.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO } from "../support/run.ts";
import { inProcessSynth } from "../support/synthesis.ts";

/** An app with these packages, which is the working directory until the test ends. */
function enter(packages, files = {}, scripts = {}) {
  const app = new Project();
  onTestFinished(() => {
    process.chdir(REPO);
    app.remove();
  });
  rmSync(app.path("cdktf.json"));
  const dependencies = Object.fromEntries(packages.map((name) => [name, "^5.0.0"]));
  app.write("package.json", JSON.stringify({ scripts: { start: "node s.js", ...scripts }, dependencies }));
  for (const [file, text] of Object.entries(files)) app.write(file, text);
  process.chdir(app.directory);
  return app;
}

async function judge(...args) {
  enter(...args);
  const app = await readApp();
  const server = serverOf(app, false);
  return { ...server, steps: stepsBeforeDeploy(app, server, { healthPath: "/" }, true).join("\n") };
}

async function init(...args) {
  const app = enter(...args);
  const printed = succeeded(await app.firsthop("init", "--no-install", "--no-workflows"));
  return { app, printed, description: app.read("stacks/environments.ts") };
}

describe("a migration", () => {
  test.for([
    ["drizzle-kit", { "db:migrate": "drizzle-kit push" }, "drizzle-kit migrate"],
    ["drizzle-kit", { migrate: "npx drizzle-kit@latest --config a.ts push:pg" }, "drizzle-kit migrate"],
    ["drizzle-kit", { migrate: "pnpm sync", sync: "dotenv -- drizzle-kit push" }, "drizzle-kit migrate"],
    ["drizzle-kit", { migrate: "run-s db:*", "db:sync": "drizzle-kit push" }, "drizzle-kit migrate"],
    ["prisma", { "db:migrate": "prisma migrate reset --force" }, "prisma migrate deploy"],
    ["prisma", { "db:migrate": "prisma generate && prisma db push" }, "prisma migrate deploy"],
    ["prisma", { "db:migrate": "node sync.js" }, "prisma migrate deploy"],
    [
      "prisma",
      { migrate: "npm run a", a: "npm run migrate", prea: "prisma migrate dev" },
      "prisma migrate deploy",
    ],
    ["knex", { migrate: "knex migrate:latest && knex seed:run" }, "knex migrate:latest"],
    ["knex", { migrate: "yarn all", all: "knex migrate:latest; tsx src/seed.ts" }, "knex migrate:latest"],
    ["payload", { migrate: "payload migrate:fresh" }, undefined],
    ["typeorm", { migrate: "typeorm schema:sync" }, undefined],
  ])("of %s in %j loses data, and is not adopted", async ([name, scripts, line]) => {
    const files = { "sync.js": 'spawnSync("npx", ["prisma", "db", "push"]);' };
    const { migration, steps } = await judge([name], files, scripts);
    expect(migration?.line).toBe(line);
    expect(steps).toContain("so no release runs that");
  });

  test.for(["supabase db push", "node migrate.js --skip-seed", "prisma migrate deploy", "node seedling.js"])(
    "such as %s is safe",
    (line) => {
      enter([], {
        "migrate.js": '// Not drizzle-kit push.\nconsole.log("Usage: migrate up, migrate down");',
      });
      expect(dangerIn(line)).toBeUndefined();
    },
  );

  test("is found in another package of the workspace", () => {
    enter([], {
      "package.json": JSON.stringify({ workspaces: ["packages/*"] }),
      "packages/db/package.json": JSON.stringify({ scripts: { sync: "drizzle-kit push" } }),
    });
    expect(dangerIn("turbo -F db sync").command).toBe("drizzle-kit push");
  });

  test.for([
    [{ start: "prisma db push && node s.js" }, "node s.js"],
    [{ start: "npm run live", live: "npm run db:seed && node s.js" }, "node s.js"],
    [{ start: 'sh -c "prisma db push && node s.js"' }, "false"],
  ])("in the start script %j never runs", async ([scripts, line]) => {
    const { start, steps } = await judge(["prisma"], {}, scripts);
    expect([start, steps]).toEqual([line, expect.stringContaining("The start script runs")]);
  });

  test("is asked for where there are no files, and taken out of the build", async () => {
    const config = { "drizzle.config.ts": 'export default { out: "./sql" }' };
    expect((await judge(["drizzle-kit"], config)).steps).toContain('Run "npx drizzle-kit generate"');
    expect((await judge(["drizzle-kit"], { ...config, "sql/0.sql": "" })).steps).toBe("");
    const { steps } = await judge(["prisma"], {}, { build: "prisma migrate deploy && tsc" });
    expect(steps).toMatch(/Take "prisma migrate deploy" out of the "build".*migrate dev --name init/s);
  });
});

describe("a plan", () => {
  const synth = inProcessSynth({ reportOnly: true });

  test.for([
    [["drizzle-kit", "push"], [expect.stringContaining("`drizzle-kit push` at every release")]],
    [["npm", "run", "sync"], [expect.stringContaining("`prisma migrate reset`")]],
    [["drizzle-kit", "migrate"], []],
  ])("says what %j puts at risk, and still lets it deploy", ([migrate, dataAtRisk]) => {
    writeFileSync("package.json", JSON.stringify({ scripts: { sync: "prisma migrate reset --force" } }));
    const base = synth({ app: { migrate } });
    const stack = synth({ app: { migrate, image: "team/app:1.4.3" } });
    expect(reviewOf(stack, compareWithBase(stack, base))).toMatchObject({ dataAtRisk, unallowed: [] });
  });
});

describe("a build", () => {
  const HOSTILE = `it's "$(touch hit)" \`touch hit\` \${x} %{y} \\\n$`;
  const app = {
    env: {
      NEXT_PUBLIC_MOTTO: HOSTILE,
      VITE_URL: { from: "url" },
      LEVEL: "info",
      NODE_OPTIONS: "--require ./missing.js",
      POSTGRES_URL: { from: "postgres.url" },
      WAIVED_TOKEN: "abcdef0123456789",
    },
    secrets: ["API_KEY", "HOOK_URL"],
  };
  const argumentsOf = (settings) => {
    const description = { domain: "example.com", app: { ...settings, build: { context: "." } } };
    const { environment } = readDescription("production", description);
    const entries = Object.entries(buildArguments(environment, environment.app.build));
    const parsed = entries.map(([name, template]) => [name, parseTemplate(template)]);
    expect(parsed.flatMap(([, { expressions }]) => expressions)).toEqual([]);
    return Object.fromEntries(parsed.map(([name, { text }]) => [name, text]));
  };

  test("gets app.env as text and stand-ins for secrets, and fails if it keeps one", async () => {
    const project = enter([], { Dockerfile: "ARG FIRSTHOP_PUBLIC_ENV\narg A=1 \\\n FIRSTHOP_SERVER_ENV" });
    const exports = standInExports([{ name: "API_KEY", example: "sk_test_***" }], false);
    const build = (command) =>
      project.run("sh", ["-c", ['eval "$FIRSTHOP_PUBLIC_ENV"', ...exports, command].join(" && ")], {
        env: argumentsOf(app),
      });
    const seen = JSON.parse(succeeded(await build('node -p "JSON.stringify(process.env)"')));
    expect(seen).toMatchObject({
      NEXT_PUBLIC_MOTTO: HOSTILE,
      VITE_URL: "https://example.com",
      LEVEL: "info",
      POSTGRES_URL: expect.stringMatching(/^postgres:.*\.invalid/),
      API_KEY: expect.stringMatching(/^sk_test_stand-in-.{32}/),
      HOOK_URL: expect.stringMatching(/^https:\/\/stand-in.invalid\//),
    });
    expect(JSON.stringify(seen)).not.toContain("abcdef0123456789");
    expect(await build(`mkdir dist && echo "$LEVEL" >dist/a && ${REFUSE_STAND_INS}`)).toMatchObject({
      code: 0,
    });
    expect(await build(`echo "$API_KEY" >dist/a && ${REFUSE_STAND_INS}`)).toMatchObject({
      code: 1,
      output: expect.stringMatching(/dist\/a:.*API_KEY/),
    });
  });

  test("with the team's own Dockerfile gets only the public names that it declares", () => {
    enter([], { Dockerfile: "FROM node\nARG VITE_URL\nARG LEVEL\nARG API_KEY" });
    expect(argumentsOf(app)).toEqual({ VITE_URL: "https://example.com" });
  });
});

test("the example's variables are wired, copied or listed as secrets", async () => {
  const example = [
    "POSTGRES_URL=***\nREDIS_URL=\nDB_HOST=localhost\nAUTH_SECRET=\nSTRIPE_KEY=sk_test_123\nLEVEL='a\"b'",
    "NEXT_PUBLIC_APP_URL=http://localhost:3000\nNEXT_PUBLIC_MAP_KEY=\nDISABLE_AUTH=true",
    "OLLAMA_BASE_URL=http://localhost:11434\nOPENAI_BASE_URL=\nR2_PUBLIC_URL=",
  ].join("\n");
  const { app, description, printed } = await init(["express"], {
    "env.example": example,
    "s.js": 'use(process.env.MAIL_TOKEN, process.env.TONE ?? "dry");',
  });
  expect(description).toContain(`  env: {
    POSTGRES_URL: { from: "postgres.url" },
    REDIS_URL: { from: "valkey.url" },
    DB_HOST: { from: "postgres.host" },
    NEXT_PUBLIC_APP_URL: { from: "url" },
    LEVEL: "a\\"b",
    // NEXT_PUBLIC_MAP_KEY: "",
    // DISABLE_AUTH: "",
    // OLLAMA_BASE_URL: "",
    // OPENAI_BASE_URL: "",
    // R2_PUBLIC_URL: "",
  },
  secrets: ["AUTH_SECRET", "STRIPE_KEY"],`);
  expect(description).toMatch(/secretsFile: ".env.firsthop.dev".*replicas: 2/s);
  const files = ["dev", "production"].map((id) => app.path(`.env.firsthop.${id}`));
  const made = files.map(
    (file) => /^AUTH_SECRET=(\w{64})\nSTRIPE_KEY=\n/m.exec(readFileSync(file, "utf8"))[1],
  );
  expect(made[0]).not.toBe(made[1]);
  expect(statSync(files[0]).mode & 0o777).toBe(0o600);
  expect(printed).toMatch(/Fill in STRIPE_KEY in .*The code also reads MAIL_TOKEN\./s);
});

describe("SQLite", () => {
  test("gets a volume, one replica and no Postgres", async () => {
    const { app, description, printed } = await init(["hono", "drizzle-kit"], {
      "drizzle.config.ts": 'export default { dialect: "turso" }',
      ".env.example": "DATABASE_URL=file:dev.db",
    });
    expect(description).toMatch(
      /"drizzle-kit", "migrate".*DATABASE_URL: "file:\/data\/dev.db".*volumes: \{ data: "\/data" \}.*postgres: false.*replicas: 1 \},\s+postgres: false/s,
    );
    expect(app.read(".dockerignore")).toContain("**/dev.db\n");
    expect(app.read(".env.firsthop.production")).not.toContain("POSTGRES");
    expect(printed).toContain("drizzle-kit generate");
  });

  test.for([
    ['open(process.env.STORE || "./a.sqlite")', {}, "/data", { STORE: "/data/a.sqlite" }, ""],
    ["open(process.env.DB_PATH)", {}, "/data", { DB_PATH: "/data/app.db" }, ""],
    ['open("./var/a.db")', { "var/.gitkeep": "" }, "/app/var", {}, ""],
    ['open("db/a.db")', { "db/schema.sql": "" }, "/data", { DATABASE_PATH: "/data/a.db" }, "s.js:2 replace"],
    ['open("file:a.db")', {}, "/data", { DATABASE_URL: "file:/data/a.db" }, 'DATABASE_URL ?? "file:a.db"'],
    ['open(join(here, "var/a.db"))', {}, "/data", { DATABASE_PATH: "/data/a.db" }, "before the whole path"],
    ["open(somewhere)", {}, "/data", {}, "open its SQLite database in /data"],
  ])("at %s ends up on the volume", async ([code, files, volume, env, step]) => {
    const { sqlite, steps } = await judge([], { "s.js": `import "node:sqlite";\n${code}`, ...files });
    expect([sqlite.volume, sqlite.env]).toEqual([volume, env]);
    expect(steps).toEqual(step && expect.stringContaining(step));
  });

  test("on Turso needs no volume, and its address is a secret", async () => {
    const server = await judge(["@libsql/client"], { ".env.sample": "DATABASE_URL=libsql://shop.turso.io" });
    expect(server).toMatchObject({ sqlite: undefined, variables: { secrets: [{ name: "DATABASE_URL" }] } });
  });

  test("may have DATABASE_URL only where Postgres does not", () => {
    const app = { image: "team/app:1.4.2", env: { DATABASE_URL: "file:/data/a.db" } };
    expect(readDescription("dev", { app, postgres: false }).problems).toEqual([]);
    expect(readDescription("dev", { app }).problems).toEqual([
      { path: "dev.app.env.DATABASE_URL", message: expect.stringContaining("set postgres: false") },
    ]);
  });
});

test("Next.js gets one replica, and a line for each page that the build cannot render", async () => {
  const { description, printed } = await init(["next"], {
    "lib/db.ts": 'import pg from "pg";',
    "lib/posts.ts": 'import {\n  db,\n} from "./db";',
    "app/page.tsx": 'import { posts } from "@/lib/posts";',
    "app/about/page.tsx": 'import type { Post } from "@/lib/posts";',
    "app/[id]/page.tsx": 'import { posts } from "@/lib/posts";',
  });
  expect(description).toMatch(/readOnly: false.*replicas: 1/s);
  expect(printed.match(/\S+(?=\s+export const dynamic)/g)).toEqual(["app/page.tsx"]);
});
