/** Two projects and their previews on one Traefik, with certificates from a real ACME server. */

import { globSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { previewName } from "../../stacks/previews/identity.ts";
import { EDGE } from "../../traefik/layout.ts";
import { buildFixture, fixtureEnvironment, MIGRATE, SECRETS } from "../deployed/fixture/index.ts";
import { startPebble } from "../support/certificates.ts";
import { send } from "../support/http.ts";
import {
  containers,
  docker,
  envOf,
  everything,
  HOST,
  hostRecord,
  IMAGES,
  newClient,
  wipe,
} from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { sql, startPostgres } from "../support/postgres.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";
import { tinySite } from "../support/tiny-site.ts";

const [OWNER, STAGING] = ["firsthop-shop", "firsthop-staging"];
const PREVIEW = previewName(STAGING, "123");
const [PASSWORD, LISTED, UNLISTED] = ["the-team-password", "listed-0123456789", "unlisted-0123456789"];
const LOGIN = { authorization: `Basic ${btoa(`team:${PASSWORD}`)}` };
const step = story();
const patiently = (check) => vi.waitFor(check, { timeout: 120_000, interval: 250 });
const refusal = ({ code, output }) => (code === 1 ? output : `It exited with ${code}.`);
const made = [];
let pebble, postgres, shop, before;

/** A new checkout of the second project, as a CI runner has it. Its state is in Postgres. */
function runner(RELEASE, { app, ...changes } = {}) {
  const project = new Project({
    ...SECRETS,
    TF_VAR_SITE_PASSWORD: PASSWORD,
    PG_CONN_STR: `${postgres.url}?sslmode=disable`,
  });
  made.push(project);
  const staging = fixtureEnvironment(80, {
    ...{ domain: "staging.test", tls: {}, edge: { join: OWNER }, secretsFile: ".env", backend: { pg: {} } },
    basicAuth: { user: "team", passwordSecret: "SITE_PASSWORD" },
    previews: { domain: "*.preview.test", secrets: ["MAPS_KEY"], env: { MAILER: "log" } },
    app: {
      migrate: MIGRATE,
      env: { RELEASE, MAILER: "smtp" },
      secrets: ["MAPS_KEY", "PAYMENTS_KEY"],
      ...app,
    },
    ...changes,
  });
  return project.write(".env", `MAPS_KEY=${LISTED}\nPAYMENTS_KEY=${UNLISTED}\n`).describe({ staging });
}

/** The owner: a site that is built on the host, with its state on the host, and room for one preview. */
function describeShop(version, changes = {}) {
  const site = tinySite(shop, "shop", 80).write(version);
  const settings = {
    domain: "shop.test",
    tls: pebble.tls,
    previews: { domain: "*.pr.test", max: 1 },
    ...changes,
  };
  site.describe(
    { build: { context: "site" }, limiter: false, volumes: { files: "/files" }, ...changes.app },
    settings,
  );
}

const visit = (host, path = "/", headers = LOGIN) =>
  send(`https://${host}${path}`, { to: HOST, from: newClient(), ca: pebble.root, headers });
const answers = (host, path, text) =>
  patiently(async () => expect((await visit(host, path)).text).toContain(text));
const workspaces = async () =>
  (await sql(postgres.url, "select name from terraform_remote_state.states order by name")).map(
    ({ name }) => name,
  );
const listed = async (project, id) =>
  JSON.parse(succeeded(await project.firsthop("preview", "list", id, "--json"))).previews;
const variables = async (name) => envOf((await containers(name, "app"))[0]);

/** All that the engine has, and the edge's routes. */
async function inventory() {
  const lists = [
    ["ps", "-a", "--format", "{{.Names}} {{.ID}}"],
    ["network", "ls", "--format", "{{.Name}}"],
    ["volume", "ls", "--format", "{{.Name}}"],
    ["images", "--format", "{{.Repository}}:{{.Tag}}"],
    ["exec", `${OWNER}-edge`, "ls", EDGE.routesDirectory],
  ];
  return (await Promise.all(lists.map((list) => docker(...list)))).join("\n").split("\n").sort();
}

beforeAll(async () => {
  [pebble, postgres] = await Promise.all([startPebble(), startPostgres(), buildFixture()]);
  shop = new Project({ ...SECRETS, TF_VAR_API_TOKEN: UNLISTED });
  made.push(shop);
});

afterAll(async () => {
  await Promise.all([pebble.stop(), postgres.close()]);
  const previews = ["a", "b"].map((id) => previewName(OWNER, id));
  for (const name of [OWNER, STAGING, PREVIEW, ...previews]) await wipe(name);
  for (const project of made) project.remove();
});

step("two projects and a preview serve HTTPS from one Traefik", async () => {
  const project = runner("r1");
  expect(refusal(await project.firsthop("preview", "up", "staging", "123"))).toContain(
    `edge.join is "${OWNER}"`,
  );
  expect(await everything(PREVIEW)).toEqual([]);

  describeShop("shop-1");
  await shop.ship("shop");
  await project.ship("staging");
  await answers("staging.test", "/record?id=of-staging", "r1");
  before = await inventory();

  const { stdout, ...outcome } = await project.firsthop("preview", "up", "staging", "123", "--verbose");
  succeeded(outcome);
  expect(stdout).toContain("The preview staging.123 is up: https://123.preview.test");
  expect(stdout).toContain("Made up, as previews.secrets does not list them: PAYMENTS_KEY.");
  await answers("shop.test", "/", "shop-1");
  await answers("123.preview.test", "/healthz", "r1");
  expect(await docker("ps", "-q", "--filter", "label=firsthop.role=edge")).not.toContain("\n");
  expect(await workspaces()).toEqual(["default", "preview.staging.123"]);

  const [{ data }] = await sql(
    postgres.url,
    "select data from terraform_remote_state.states where name like 'preview.%'",
  );
  const { seed } = JSON.parse(data).resources.find(({ name }) => name === "preview").instances[0].attributes
    .triggers_replace.value;
  expect(seed).toHaveLength(72);
  expect(stdout).not.toContain(seed);
  const onHost = JSON.stringify(await containers(PREVIEW));
  for (const secret of [UNLISTED, ...Object.values(SECRETS)]) expect(data + onHost).not.toContain(secret);
  expect(onHost).not.toContain(PASSWORD);
});

step("it has empty stores, made-up secrets, little memory, noindex and the site's password", async () => {
  expect((await visit("123.preview.test", "/records")).json()).toEqual(["migration r1"]);
  const own = await variables(PREVIEW);
  expect(own).toMatchObject({ MAPS_KEY: LISTED, MAILER: "log", BETTER_AUTH_URL: "https://123.preview.test" });
  const madeUp = [own.PAYMENTS_KEY, own.BETTER_AUTH_SECRET, own.EDGE_SECRET];
  for (const value of madeUp) expect(value).toMatch(/^[0-9a-f]{64}$/);
  expect(new Set(madeUp).size).toBe(3);
  const memory = (await containers(PREVIEW))
    .filter(({ State }) => State.Running)
    .map(({ HostConfig }) => HostConfig.Memory / 2 ** 20);
  expect(memory.sort()).toEqual([128, 256, 256]);
  expect((await visit("123.preview.test", "/page")).headers["x-robots-tag"]).toContain("noindex");
  expect((await visit("123.preview.test", "/page", {})).status).toBe(401);
});

step("another machine releases to it, with its data and secrets, and can look at it", async () => {
  await visit("123.preview.test", "/record?id=of-preview");
  const [{ BETTER_AUTH_SECRET }, [database]] = [
    await variables(PREVIEW),
    await containers(PREVIEW, "postgres"),
  ];
  const project = runner("r2");
  const events = succeeded(await project.firsthop("preview", "up", "staging", "123", "--json", "--yes"));
  expect(JSON.parse(events.trim().split("\n").at(-1))).toMatchObject({
    changed: true,
    url: "https://123.preview.test",
  });
  expect((await visit("123.preview.test", "/records")).json()).toEqual([
    "migration r1",
    "of-preview",
    "migration r2",
  ]);
  expect((await visit("staging.test", "/records")).json()).toEqual(["migration r1", "of-staging"]);
  expect(await variables(PREVIEW)).toMatchObject({ BETTER_AUTH_SECRET, RELEASE: "r2" });
  expect((await containers(PREVIEW, "postgres"))[0].Id).toBe(database.Id);
  expect(succeeded(await project.firsthop("preview", "up", "staging", "123"))).toContain("is up to date");

  const bare = runner("r2", { app: { image: undefined } });
  expect(await listed(bare, "staging")).toMatchObject([
    { id: "123", url: "https://123.preview.test", isUp: true },
  ]);
  expect(
    succeeded(await bare.firsthop("exec", "staging.123", "app", "--", "node", "-p", "process.env.RELEASE")),
  ).toContain("r2");
  expect(succeeded(await bare.firsthop("logs", "staging.123", "postgres"))).toContain(
    "ready to accept connections",
  );
  expect(succeeded(await bare.firsthop("status", "staging.123"))).toContain(
    "Edge: the Traefik of firsthop-shop",
  );
  expect(succeeded(await bare.firsthop("preview", "list", "staging"))).toMatch(
    /^123 +up .*https:\/\/123.preview.test$/m,
  );
  succeeded(await project.firsthop("drift", "staging.123"));
  succeeded(await shop.firsthop("drift", "shop"));
});

step("another project of the same name can neither take it over nor remove it", async () => {
  const stranger = runner("r3", {
    domain: "other.test",
    backend: undefined,
    previews: { domain: "*.other.test" },
  });
  expect(refusal(await stranger.firsthop("preview", "up", "staging", "123"))).toContain("another project's");
  expect(refusal(await stranger.firsthop("preview", "down", "staging", "123"))).toContain(
    "another project's",
  );
  await answers("123.preview.test", "/healthz", "r2");
});

step(
  "down needs no image, secret or previews setting, and removes the preview and nothing else",
  async () => {
    const project = runner("r2", {
      previews: undefined,
      app: { image: undefined, build: { context: "gone" } },
    });
    project.env = { PG_CONN_STR: project.env.PG_CONN_STR };
    const lookalike = `${PREVIEW}-notes`;
    await docker("volume", "create", lookalike);
    const load = steadyLoad({
      shop: { everyMs: 50, send: () => visit("shop.test") },
      staging: { everyMs: 50, send: () => visit("staging.test", "/healthz") },
    });
    const outcome = await project.firsthop("preview", "down", "staging", "123").finally(() => load.stop());
    expect(succeeded(outcome)).toContain("The preview staging.123 is removed");
    expect(failures(load.answers)).toEqual([]);
    await docker("volume", "rm", lookalike);
    expect(await inventory()).toEqual(before);
    expect(await workspaces()).toEqual(["default"]);
    expect((await visit("123.preview.test")).status).toBe(404);

    expect(succeeded(await project.firsthop("preview", "down", "staging", "123"))).toContain(
      "There is no preview",
    );
    const unready = runner("r1").write(".env", "");
    expect(refusal(await unready.firsthop("preview", "up", "staging", "123"))).toContain(
      "MAPS_KEY is missing",
    );
    expect([await inventory(), await workspaces()]).toEqual([before, ["default"]]);
    expect(await runner("r1").ship("staging")).toContain("up to date");
  },
);

step(
  "of two that race for the last place one gets it, and one that failed counts until it is down",
  async () => {
    describeShop("broken", { app: { env: { CRASH: "1" } } });
    const outputs = await Promise.all(
      ["a", "b"].map(async (id) => refusal(await shop.firsthop("preview", "up", "shop", id))),
    );
    const isRefused = outputs.map((output) => output.includes("has no room for another preview"));
    expect(isRefused.toSorted()).toEqual([false, true]);
    const [winner, loser] = isRefused[0] ? ["b", "a"] : ["a", "b"];
    expect(await everything(previewName(OWNER, loser))).toEqual([]);
    expect(await listed(shop, "shop")).toMatchObject([{ id: winner, isUp: false }]);
    expect((await hostRecord(previewName(OWNER, winner))).state).toContain("docker_container");

    succeeded(await shop.firsthop("preview", "down", "shop", winner));
    expect(await inventory()).toEqual(before);
    expect(
      globSync(`.firsthop/**/shop.${winner}{,.*}`, { cwd: shop.directory }).filter(
        (path) => !path.includes(".claims"),
      ),
    ).toEqual([]);
  },
);

step("a preview of the owner is built, and goes even if its state is lost", async () => {
  describeShop("shop-2");
  succeeded(await shop.firsthop("preview", "up", "shop", "a"));
  await answers("a.pr.test", "/", "shop-2");
  const name = previewName(OWNER, "a");
  expect(refusal(await shop.startShipping("destroy", "shop").done)).toMatch(/holds data|also serves/);

  await docker("exec", `${name}-state`, "rm", "/state/record.json.gz");

  // It has the preview's labels, from the image.
  const [{ Image }] = await containers(name, "app");
  await docker("create", "--name", "bystander", Image);
  await docker("run", "-d", "--name", "visitor", "--network", `${name}-data`, IMAGES.busybox, "sleep", "600");
  expect(refusal(await shop.firsthop("preview", "down", "shop", "a"))).toContain(`${name}-data is in use`);
  await docker("rm", "-f", "visitor");
  await docker("rm", "bystander");
  succeeded(await shop.firsthop("preview", "down", "shop", "a"));
  expect(await inventory()).toEqual(before);
  await answers("shop.test", "/", "shop-1");
});

step("a destroyed guest takes its previews with it", async () => {
  const project = runner("r1", { allowDataLoss: true });
  succeeded(await project.firsthop("preview", "up", "staging", "123"));
  expect(succeeded(await project.startShipping("destroy", "staging").done)).toContain(
    "previews, with their data: 123",
  );
  expect([await everything(PREVIEW), await workspaces()]).toEqual([[], ["default"]]);
  expect((await visit("123.preview.test")).status).toBe(404);
  await answers("shop.test", "/", "shop-1");
});

step("a destroyed owner takes its previews with it too", async () => {
  describeShop("shop-2", { allowDataLoss: true });
  succeeded(await shop.firsthop("preview", "up", "shop", "a"));
  succeeded(await shop.startShipping("destroy", "shop").done);
  expect([await everything(previewName(OWNER, "a")), await everything(OWNER)]).toEqual([[], []]);
});
