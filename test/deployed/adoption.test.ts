/** The packed package, in an app outside this checkout. */
import { existsSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { Adopter } from "../support/adopter.ts";
import { copyOfCheckout } from "../support/checkout.ts";
import { docker, IMAGES, wipe } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";
import { story } from "../support/story.ts";
import { startValkey } from "../support/valkey.ts";

const app = new Adopter("corner-shop", 8150);
let tarball;

async function failedChecks(environment, env) {
  const { code, stdout } = await app.run("firsthop", ["doctor", environment, "--json"], { env });
  expect(code).toBe(2);
  const failed = JSON.parse(stdout).checks.filter(({ status }) => status === "failed");
  return Object.fromEntries(failed.map(({ name, detail }) => [name, detail]));
}

const step = story();
// A test may have to take the steps first.
vi.setConfig({ testTimeout: 900_000 });

beforeAll(async () => {
  const copy = await copyOfCheckout();
  tarball = (await must("npm", ["pack", "--silent", "--pack-destination", app.directory], { cwd: copy }))
    .split("\n")
    .at(-1);
  rmSync(copy, { recursive: true });
  await app.online("npm", "install", `./${tarball}`);
});

afterAll(async () => {
  await wipe(app.name);
  app.remove();
});

step("an app that wants only the limiter installs no CDKTF, Docker client, React or Better Auth", () => {
  const installed = [
    "ioredis",
    "cdktf",
    "@cdktf",
    "constructs",
    "dockerode",
    "react",
    "better-auth",
    "@tanstack",
  ];
  expect(installed.filter((name) => existsSync(app.path(`node_modules/${name}`)))).toEqual(["ioredis"]);
});

test("Node 22, Node 24 and Bun share one exact limit through the installed middleware", async () => {
  const valkey = await startValkey();
  app.write(
    "runtime.mjs",
    `import { createLimiter } from "firsthop/middleware";
const limiter = createLimiter({ limits: { writeIp: { limit: 100, window: "1h" } }, onEvent() {}, timeout: "5s" });
await limiter.ready();
let admitted = 0;
for (let count = 0; count < 40; count++) {
  const request = new Request("http://app.test/notes", { method: "POST", headers: { "x-real-ip": "192.0.2.1" } });
  if ((await limiter.handle(request, () => new Response())).ok) admitted++;
}
console.log(process.versions.bun ? "bun" : parseInt(process.versions.node), admitted + " admitted");
await limiter.close();`,
  );
  const env = {
    VALKEY_URL: valkey.url,
    CLIENT_IP_HEADER: "X-Real-Ip",
    RATE_LIMIT_SECRET: "0123456789abcdef".repeat(2),
    NO_COLOR: "1",
  };
  const results = [];
  for (const runtime of ["node", process.env.FIRSTHOP_NODE_24, "bun"]) {
    results.push(await must(runtime, ["runtime.mjs"], { cwd: app.directory, env }));
  }
  await valkey.close();
  expect(results).toEqual(["22 40 admitted", "24 40 admitted", "bun 20 admitted"]);
});

step("before the deploy packages are installed, the commands say how to get them", async () => {
  succeeded(await app.run("firsthop", ["init", "--no-install", "--domain", "shop.example.com"]));
  expect(await failedChecks("dev")).toEqual({ Packages: expect.stringContaining("npm install -D cdktf@") });
  expect((await app.run("firsthop", ["status", "dev"])).output).toContain('Run "firsthop doctor"');
});

const deployed = step("init, doctor and a deploy give a 429 through Traefik, and no drift", async () => {
  await app.online("firsthop", "init");
  await app.prepareOfflineBuild(tarball);
  await app.expectToDeploy();
});

test("the description that init wrote type-checks against the package's own types", async () => {
  await deployed();
  const options = [
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
    "--typeRoots",
    `${REPO}/node_modules/@types`,
  ];
  const check = () => app.run(`${REPO}/node_modules/.bin/tsc`, [...options, "stacks/environments.ts"]);
  succeeded(await check());
  const written = app.read("stacks/environments.ts");
  app.write("stacks/environments.ts", written.replace("replicas: 2", 'drainTimeout: "soon"'));
  expect((await check()).output).toContain('"soon"');
  app.write("stacks/environments.ts", written);
});

test("doctor names each thing that would stop a deploy, with its fix", async () => {
  await deployed();
  const squatter = await docker(
    "run",
    "-d",
    "--name",
    "squatter",
    "-p",
    "443:443",
    IMAGES.busybox,
    "sleep",
    "300",
  );
  const listener = await docker("run", "-d", "--network", "host", IMAGES.busybox, "nc", "-l", "-p", "80");
  app.write(
    ".env.firsthop.production",
    app.read(".env.firsthop.production").replace(/^EDGE_SECRET=.*/m, "EDGE_SECRET=short"),
  );
  app.write(
    "stacks/environments.ts",
    app
      .read("stacks/environments.ts")
      .replace("secretsFile:", `toolsImage: "${IMAGES.busybox}", secretsFile:`),
  );
  const failed = await failedChecks("production", { TERRAFORM_BINARY_NAME: "terraform-missing" }).finally(
    () => docker("rm", "-f", squatter, listener),
  );
  expect(failed).toEqual({
    Terraform: expect.stringContaining("set TERRAFORM_BINARY_NAME=tofu"),
    Description: expect.stringMatching(
      /^production has no engine, so it would be deployed to this machine, at unix:/,
    ),
    Secrets: expect.stringMatching(/^The secret EDGE_SECRET is under 32 characters.*production\.$/),
    Ports: expect.stringMatching(
      /^80 is taken by a program on the host.*\n443 is taken by the container squatter/,
    ),
  });
  expect(await failedChecks("dev", { DOCKER_HOST: "unix:///nonexistent" })).toEqual({
    Engine: expect.stringContaining("does not answer"),
  });
});
