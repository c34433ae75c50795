/** The manual's recipes for frameworks that this checkout does not install, each deployed from what `init` writes. */
import { expect, onTestFinished, test } from "vitest";
import { expectFullForm } from "../middleware/over-http.ts";
import { docker, HOST } from "../support/lab.ts";
import { newcomers } from "../support/newcomer.ts";

const open = newcomers();

const manifest = (scripts, dependencies, devDependencies) => ({
  name: "recipe",
  type: "module",
  scripts,
  dependencies,
  devDependencies,
});
const TYPESCRIPT = { typescript: "^7.1.2", "@types/node": "^22" };
const compiler = (more) => ({
  compilerOptions: {
    strict: true,
    skipLibCheck: true,
    module: "nodenext",
    types: ["node"],
    rootDir: "src",
    outDir: "dist",
    ...more,
  },
  include: ["src"],
});

const APPS = {
  Fastify: {
    "package.json": manifest(
      { build: "tsc", start: "node dist/listen.js" },
      { fastify: "^5.12" },
      TYPESCRIPT,
    ),
    "tsconfig.json": compiler(),
    "src/listen.ts": `import { app } from "./server.js";
app.get("/healthz", () => "ok");
app.post<{ Body: Record<string, string> }>("/api/auth/sign-in/email", ({ body }, reply) =>
  reply.code(body.password === "right" ? 200 : 401).send(body.email));
await app.listen({ host: "0.0.0.0", port: Number(process.env.PORT) });`,
  },
  NestJS: {
    "package.json": manifest(
      { build: "tsc", start: "nest start", "start:prod": "node dist/main.js" },
      {
        "@nestjs/common": "^12",
        "@nestjs/core": "^12",
        "@nestjs/platform-express": "^12",
        "reflect-metadata": "^0.2",
        rxjs: "^7",
      },
      TYPESCRIPT,
    ),
    "tsconfig.json": compiler({ experimentalDecorators: true }),
    "src/app.module.ts": `import { Body, Controller, Get, HttpCode, Module, Post, UnauthorizedException } from "@nestjs/common";
@Controller()
class Routes {
  @Get("healthz") health() { return "ok"; }
  @Post("api/auth/sign-in/email") @HttpCode(200) signIn(@Body() body: Record<string, string>) {
    if (body.password !== "right") throw new UnauthorizedException();
    return body.email;
  }
}
@Module({ controllers: [Routes] })
export class AppModule {}`,
  },
  SvelteKit: {
    "package.json": manifest(
      { build: "vite build" },
      {},
      {
        "@sveltejs/adapter-node": "^6",
        "@sveltejs/kit": "^3.7",
        "@sveltejs/vite-plugin-svelte": "^7",
        svelte: "^5",
        vite: "^8",
      },
    ),
    "tsconfig.json": {},
    "vite.config.js": `import adapter from "@sveltejs/adapter-node";
import { sveltekit } from "@sveltejs/kit/vite";
export default { plugins: [sveltekit({ adapter: adapter() })] };`,
    "src/app.html": "<html><head>%sveltekit.head%</head><body><div>%sveltekit.body%</div></body></html>",
    "src/routes/+page.svelte": "Home",
    "src/routes/+page.js": "export const prerender = true;",
    "src/routes/api/auth/sign-in/email/+server.js": `export async function POST({ request }) {
  const { email, password } = await request.json();
  return new Response(email, { status: password === "right" ? 200 : 401 });
}`,
  },
  Nuxt: {
    "package.json": manifest(
      { build: "nuxt build", postinstall: "nuxt prepare" },
      { nuxt: "^4.7", vue: "^3" },
    ),
    "tsconfig.json": {},
    "nuxt.config.ts": "export default { telemetry: false, devtools: { enabled: false } };",
    "app/app.vue":
      '<script setup>const { data } = await useFetch("/api/words")</script><template>Home {{ data }}</template>',
    "server/api/words.ts": 'export default defineEventHandler(() => "sweet home");',
    "server/api/auth/sign-in/email.post.ts": `export default defineEventHandler(async (event) => {
  const { email, password } = await readBody(event);
  setResponseStatus(event, password === "right" ? 200 : 401);
  return email;
});`,
  },
};

test.each(Object.keys(APPS))("%s passes verify, with lockout and device cookies", async (framework) => {
  const app = open(APPS[framework], { name: "recipe-dev" });
  await app.install("npm install");
  await app.init("--no-workflows");
  await app.sh(`firsthop deploy dev --yes && firsthop verify dev --connect ${HOST}:${app.port}`);
  await expectFullForm("", async (path, options) => {
    const { status, headers, text } = await app.send(path, options);
    const pairs = Object.entries(headers).flatMap(([name, values]) =>
      [values].flat().map((value) => [name, value]),
    );
    return new Response(text, { status, headers: pairs });
  });
  if (framework === "Nuxt") expect((await app.send("/")).text).toContain("Home sweet home");
});

test("Prisma's client is generated, its command line stays in the image, and the plugin's model is valid", async () => {
  const app = open({
    "package.json": manifest(
      { start: "node index.js" },
      { "@prisma/client": "^7.10", "better-auth": "^1.7.30" },
      { prisma: "^7.10", dotenv: "^18" },
    ),
    "auth.js": 'import { betterAuth } from "better-auth";\nexport const auth = betterAuth({ plugins: [] });',
    "prisma.config.ts": `import "dotenv/config";
import { defineConfig, env } from "prisma/config";
export default defineConfig({ datasource: { url: env("DATABASE_URL") } });`,
    "prisma/schema.prisma":
      'generator client {\n  provider = "prisma-client"\n  output = "../generated"\n}\ndatasource db {\n  provider = "postgresql"\n}\n',
  });
  // The engine that applies migrations is on no package registry. This keeps Prisma from fetching it.
  const noEngine = "PRISMA_SCHEMA_ENGINE_BINARY=/bin/false";
  await app.install(`${noEngine} npm install`);
  await app.init("--no-workflows", "--no-install");
  expect(app.read("stacks/environments.ts")).toContain('migrate: ["prisma", "migrate", "deploy"]');
  await app.sh(`printf 'FROM %s\nENV ${noEngine}' $FIRSTHOP_NODE_IMAGE | docker build --tag no-engine:1 -`);
  await app.sh("docker build --build-arg NODE_IMAGE=no-engine:1 --tag prisma-app:1 .");
  onTestFinished(() => docker("rmi", "prisma-app:1", "no-engine:1"));
  const inImage = (line) =>
    docker(
      "run",
      "--rm",
      "--read-only",
      "--tmpfs",
      "/tmp",
      "-e",
      "DATABASE_URL=postgres://db/app",
      "prisma-app:1",
      "sh",
      "-c",
      line,
    );
  expect(await inImage("prisma validate && ls generated/models")).toMatch(/is valid.*SessionChange/s);
});
