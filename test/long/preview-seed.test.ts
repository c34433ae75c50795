/** previews.seed, in a project whose production is on another host. */
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { afterAll, beforeAll, expect } from "vitest";
import { previewName } from "../../stacks/previews/identity.ts";
import { fixtureEnvironment } from "../deployed/fixture/index.ts";
import { containers, docker, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const STAGING = "firsthop-seeded";
const TOKEN = "token-0123456789abcdef";
const step = story();
const project = new Project({ TF_VAR_TOKEN: TOKEN });
let connections = 0;
const productionHost = createServer((socket) => {
  connections++;
  socket.destroy();
});

const shell = (script) => ["sh", "-c", script];
const SEED = shell('echo "seed $RELEASE" >>/data/log');
const SERVE = 'require("node:http").createServer((_, response) => response.end()).listen(3000)';

function describeWith(RELEASE, previews, app = {}) {
  const seeded = fixtureEnvironment(8393, {
    postgres: false,
    valkey: false,
    app: {
      image: IMAGES.node,
      command: ["node", "-e", SERVE],
      migrate: shell('echo "migration $RELEASE" >>/data/log'),
      limiter: false,
      volumes: { data: "/data" },
      env: { RELEASE },
      secrets: ["TOKEN"],
      ...app,
    },
    previews: { domain: "*.seeded.test", secrets: ["TOKEN"], ...previews },
  });
  const production = fixtureEnvironment(8394, {
    engine: `ssh://deploy@127.0.0.1:${productionHost.address().port}`,
    secretsCommand: ["touch", "asked-for-production"],
  });
  project.describe({ seeded, production });
}

const up = (id) => project.firsthop("preview", "up", "seeded", id);
const logOf = async (name) =>
  (await docker("exec", (await containers(name, "app"))[0].Id, "cat", "/data/log")).split("\n");
const logOfPreview = (id) => logOf(previewName(STAGING, id));

beforeAll(() => once(productionHost.listen(0, "127.0.0.1"), "listening"));

afterAll(async () => {
  productionHost.close();
  for (const name of [STAGING, previewName(STAGING, "1"), previewName(STAGING, "2")]) await wipe(name);
  await docker("volume", "rm", "-f", ...["1", "2"].map((id) => `${previewName(STAGING, id)}-place`));
  project.remove();
});

step("the environment itself is never seeded", async () => {
  describeWith("r1", { seed: SEED });
  await project.ship("seeded");
  expect(await logOf(STAGING)).toEqual(["migration r1"]);
});

step("a seed that fails fails the up with its output, and the next up tries it again", async () => {
  const script = '[ ! -e /data/tried ] || exec echo "seed $RELEASE" >>/data/log; : >/data/tried';
  describeWith("r1", { seed: shell(`${script}; echo "no fixtures for $TOKEN" >&2; exit 3`) });
  const { code, output } = await up("1");
  expect(output).toMatch(/previews.seed exited with 3.*no fixtures for /s);
  expect(output).not.toContain(TOKEN);
  expect(code).toBe(1);
  succeeded(await up("1"));
  expect(await logOfPreview("1")).toEqual(["migration r1", "migration r1", "seed r1"]);
});

step("a later release is not seeded", async () => {
  describeWith("r2", { seed: SEED });
  succeeded(await up("1"));
  expect((await logOfPreview("1")).slice(2)).toEqual(["seed r1", "migration r2"]);
});

step("a new database is seeded, with no migration too, and only once", async () => {
  const seed = shell('echo "seed $RELEASE $(echo "$DATABASE_URL" | cut -d: -f1)" >>/data/log');
  for (const release of ["r3", "r4"]) {
    describeWith(release, { seed, postgres: { image: IMAGES.postgres } }, { migrate: undefined });
    succeeded(await up("1"));
  }
  expect((await logOfPreview("1")).slice(3)).toEqual([
    "migration r2",
    expect.stringMatching(/^seed r3 postgres/),
  ]);
  succeeded(await project.firsthop("drift", "seeded.1"));
  succeeded(await project.firsthop("preview", "down", "seeded", "1"));
});

step("a preview that came up with no seed keeps its data as it is", async () => {
  describeWith("r1", {});
  succeeded(await up("2"));
  describeWith("r2", { seed: SEED });
  expect(succeeded(await up("2"))).toContain("take it down and up again");
  expect(await logOfPreview("2")).toEqual(["migration r1", "migration r2"]);
});

step("no command of the preview workflow asked for production's host or secrets", async () => {
  succeeded(await project.firsthop("check", "seeded", "--shared-state"));
  succeeded(await project.firsthop("preview", "list", "seeded"));
  succeeded(await project.firsthop("preview", "down", "seeded", "2"));
  expect([connections, existsSync(project.path("asked-for-production"))]).toEqual([0, false]);
});
