/** app.build, over SSH, with a Dockerfile outside its context and a base image in a private registry. */
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { sentPaths } from "../../stacks/checkout/build-context.ts";
import { send } from "../support/http.ts";
import { containers, docker, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { REGISTRY_LOGIN, startRegistry } from "../support/registry.ts";
import { REPO } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";
import { fixtureEnvironment, SECRETS } from "./fixture/index.ts";

const NAME = "firsthop-built";
const REGISTRY = "127.0.0.1:5003";
const BASE = `${REGISTRY}/private/base:1.0.0`;
const TOKEN = "a token for the build alone";
const AWKWARD = `--tag=x \${var.x} "$HOME" 'a,b'`;
const project = new Project({
  ...SECRETS,
  TF_VAR_REGISTRY_PASSWORD: REGISTRY_LOGIN.password,
  TF_VAR_NPM_TOKEN: TOKEN,
  DOCKER_HOST: "unix:///nonexistent",
});
let registry, sshd;

const get = (path) => send(`http://app.test:8175${path}`, { to: HOST, from: newClient() });

function put(file, content = file) {
  mkdirSync(dirname(project.path(file)), { recursive: true });
  writeFileSync(project.path(file), content);
}

/** `check` is a shell command that the build runs. */
function describe(check, command = 'exec httpd -f -p 3000 -h "/www"') {
  put(
    "deploy/web.Dockerfile",
    `FROM ${BASE}
ARG NOTE
COPY . /www
RUN --mount=type=secret,id=NPM_TOKEN printf %s "$NOTE" >/www/note && ${check}
CMD ${command}`,
  );
  const build = {
    context: "site",
    dockerfile: "../deploy/web.Dockerfile",
    args: { NOTE: AWKWARD },
    secrets: ["NPM_TOKEN"],
    cacheMb: 1,
  };
  return project.describe({
    built: fixtureEnvironment(8175, {
      ...sshd.settings,
      postgres: false,
      registries: [{ address: REGISTRY, username: "deploy", passwordSecret: "REGISTRY_PASSWORD" }],
      app: { image: undefined, build, healthPath: "/" },
    }),
  });
}

const COUNT_TOKEN = "wc -c </run/secrets/NPM_TOKEN >/www/token";

beforeAll(async () => {
  const launcher = [`${REPO}/lab/host`, "inside", "1"];
  [registry, sshd] = await Promise.all([
    startRegistry(project, REGISTRY, { isPrivate: true, launcher }),
    startSshd(2275),
  ]);
  await registry.push(IMAGES.busybox, BASE);
  put("site/index.html", "first");
  put("site/private.txt");
  put("site/.dockerignore", "index.html");
  put("deploy/web.Dockerfile.dockerignore", "\uFEFFprivate.txt\r\n");
  await describe(COUNT_TOKEN).init("built");
  await project.apply("built");
});

afterAll(async () => {
  registry.stop();
  await Promise.all([sshd.stop(), wipe(NAME)]);
  project.remove();
});

test("the image has its arguments, and neither an ignored file nor the build's secret", async () => {
  await describe(COUNT_TOKEN).ensure("built");
  expect((await get("/note")).text).toBe(AWKWARD);
  expect(Number((await get("/token")).text)).toBe(TOKEN.length);
  expect((await get("/private.txt")).status).toBe(404);
  const [replica] = await containers(NAME, "app");
  expect(JSON.stringify(replica) + (await docker("history", "--no-trunc", replica.Image))).not.toContain(
    TOKEN,
  );

  put("site/private.txt", "changed");
  succeeded(await describe(COUNT_TOKEN).synth());
  expect(await project.pendingChanges("built")).toBe("");
});

test("a failing RUN shows its output with secrets masked, and the site serves on", async () => {
  const failing = 'echo "no module" $(cat /run/secrets/NPM_TOKEN) && exit 7';
  const { code, output } = await describe(failing).tryApply("built");
  expect(output).toMatch(/no module \*\*\*.*exit code: 7.*The build failed/s);
  expect(output).not.toContain(TOKEN);
  expect(code).toBe(1);
  expect((await get("/")).status).toBe(200);
});

test("a failed release whose image was pruned is built again, and later builds trim it from the cache", async () => {
  // The engine fails this while any container is being removed.
  const usage = () =>
    vi.waitFor(() => docker("system", "df", "-v", "--format", "{{json .BuildCache}}"), 60_000);
  const cacheOfThatSize = async () =>
    JSON.parse(await usage()).filter(
      // The containerd store holds each layer twice.
      ({ Size, CacheType }) => CacheType === "regular" && /^(8|16)(\.\d+)?MB$/.test(Size),
    );
  put("site/bulk", randomBytes(8e6));
  describe(COUNT_TOKEN, "exit 3");
  expect((await project.tryApply("built")).output).toContain("crashed");
  const before = await cacheOfThatSize();
  expect(before).toHaveLength(1);
  await docker("image", "prune", "--all", "--force", "--filter", `label=firsthop.name=${NAME}`);
  expect((await project.tryApply("built")).output).toMatch(/naming to.*crashed/s);

  put("site/bulk", randomBytes(8e6));
  put("site/index.html", "second");
  await describe(COUNT_TOKEN).apply("built");
  expect((await get("/")).text).toBe("second");
  // A layer that an image still holds takes no room of its own, so only the next trim is sure to take it.
  expect((await describe("exit 1").tryApply("built")).output).toContain("The build failed");
  const after = await cacheOfThatSize();
  expect(after).toHaveLength(1);
  expect(after[0].ID).not.toBe(before[0].ID);
});

test.for([
  "node_modules\n**/*.log\n!keep.log\n# docs\n  docs/  \n",
  "*\n!./src\n! docs/a+b.md\nsrc/**/*.test.js\n!**/deep",
  "src/(shop)\n**/[a-c]pp.js\n/docs/*/\n?eep.log",
])("with the rules %j, what counts as sent is what BuildKit gets", async (rules) => {
  const folder = `rules-${randomBytes(4).toString("hex")}`;
  const files = "keep.log a.log node_modules/x/deep/a.js docs/a+b.md docs/aab.md docs/old/a.log src/app.js";
  for (const file of `${files} src/(shop)/page.js src/shop/page.js src/shop/page.test.js`.split(" "))
    put(`${folder}/context/${file}`);
  mkdirSync(project.path(`${folder}/context/src/empty`));
  put(`${folder}/context/.dockerignore`, rules);
  put(`${folder}/Dockerfile`, "FROM scratch\nCOPY . /");
  const [context, dockerfile, received] = ["context", "Dockerfile", "received"].map((name) =>
    project.path(`${folder}/${name}`),
  );
  await docker("build", "--file", dockerfile, "--output", received, context);
  expect(sentPaths({ context, dockerfile }).sort()).toEqual(
    readdirSync(received, { recursive: true }).sort(),
  );
});
