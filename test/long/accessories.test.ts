/** Accessories and references, with a real search server in an image that has no shell. */

import { mkdirSync } from "node:fs";
import { afterAll, beforeAll, expect } from "vitest";
import { BUSYBOX } from "../../stacks/steps.ts";
import { buildFixture, FIXTURE_IMAGE, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { containers, docker, envOf, everything, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { otherImage } from "../support/other-images.ts";
import { Project, succeeded } from "../support/project.ts";
import { released } from "../support/released.ts";
import { REPO, run } from "../support/run.ts";
import { story } from "../support/story.ts";

const [ID, NAME] = ["shop", "firsthop-shop"];
const KEY = "the-search-key-0123456789abcdef";
const PASSWORD = 'with "quotes", $HOME & a space 0123456789';
const project = new Project({ ...SECRETS, TF_VAR_MEILI_MASTER_KEY: KEY, TF_VAR_POSTGRES_PASSWORD: PASSWORD });
const SEARCH = `${NAME}-accessory-search`;
const STOCK_IMAGE = "firsthop-lab/stock:1.0.0";
let meilisearch;

const firsthop = (command, ...args) => project.firsthop(command, ID, ...args);
const inspect = async (name) => JSON.parse(await docker("inspect", name))[0];
const inApp = async (...command) => docker("exec", (await containers(NAME, "app"))[0].Id, ...command);
const appEnv = async (name) =>
  (await send(`http://app.test:8172/env?name=${name}`, { to: HOST, from: newClient() })).json();
const reaches = async (from, host, port) =>
  (await run("docker", ["exec", from, BUSYBOX, "nc", "-w", "2", host, port, "-e", BUSYBOX, "true"])).code ===
  0;

/** A program for the app's image, which asks the search server with the key under the app's own name. */
const asking = (path, body) => [
  ...["--input-type=module", "-e"],
  `const headers = { authorization: "Bearer " + process.env["search.key"], "content-type": "application/json" };
  const reply = await fetch("http://search:7700${path}", { method: "POST", headers, body: '${JSON.stringify(body)}' });
  console.log(await reply.text()); process.exit(reply.ok ? 0 : 1);`,
];
const found = async () =>
  JSON.parse(await inApp("node", ...asking("/indexes/items/search", { q: "kettel" }))).hits;

function describe({ app, search, stock, ...changes } = {}) {
  const accessories = {
    search: {
      ...{ image: meilisearch, port: 7700, healthPath: "/health", cpus: 0.5 },
      ...{ secrets: ["MEILI_MASTER_KEY"], volumes: { index: "/meili_data" }, ...search },
    },
    ...(stock && { stock: { image: STOCK_IMAGE, port: 80, stopTimeout: "1s", ...stock } }),
  };
  const env = {
    "search.key": { from: "secrets.MEILI_MASTER_KEY" },
    DB_PASS: { from: "postgres.password" },
    DB_HOST: { from: "postgres.host" },
    CACHE: { from: "valkey.url" },
    SITE: { from: "url" },
  };
  const build = { context: "app", args: { VITE_BASE_URL: { from: "url" } } };
  const migrate = asking("/indexes/items/documents", [{ id: 1, name: "Kettle" }]);
  // The image's own is a shell script, which would drop the dotted name.
  const start = { entrypoint: ["node"], command: ["/server.mjs", "serve"], migrate };
  const settings = { image: undefined, build, env, ...start, cpus: 1.5, stopTimeout: "1s", ...app };
  return project.describe({ [ID]: fixtureEnvironment(8172, { app: settings, accessories, ...changes }) });
}

beforeAll(async () => {
  [meilisearch] = await Promise.all([otherImage("meilisearch"), buildFixture()]);
  for (const folder of ["app", "stock"]) mkdirSync(project.path(folder));
  project.write("app/Dockerfile", `FROM ${FIXTURE_IMAGE}\nARG VITE_BASE_URL\nENV BUILT_FOR=$VITE_BASE_URL\n`);
  // As many stock images do, it starts as root, hands its folder to a user of its own, and becomes that.
  project.write(
    "stock/Dockerfile",
    `FROM ${IMAGES.busybox}\nVOLUME /srv\nCMD chown nobody /srv && touch /started && exec httpd -f -p 80 -u nobody -h /srv`,
  );
  await docker("build", "--quiet", "--tag", STOCK_IMAGE, project.path("stock"));
  await describe().init(ID);
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

const step = story();

step("it is healthy before the migration, which reaches it by name", async () => {
  const output = await project.apply(ID);
  expect(output).toMatch(/accessory-search is healthy.*Migrating/s);
  expect(output).not.toContain(KEY);
  await expect.poll(found, { timeout: 20_000 }).toEqual([{ id: 1, name: "Kettle" }]);
  expect(await project.pendingChanges(ID)).toBe("");
});

step("the app gets references under its own names, and the build a public one", async () => {
  expect(await Promise.all(["DB_PASS", "DB_HOST", "SITE", "BUILT_FOR", "CACHE"].map(appEnv))).toEqual([
    ...[PASSWORD, "postgres", "http://app.test:8172", "http://app.test:8172"],
    await appEnv("VALKEY_URL"),
  ]);
  expect((await containers(NAME, "app"))[0].HostConfig.NanoCpus).toBe(1.5e9);
  expect(project.read(`cdktf.out/stacks/${ID}/cdk.tf.json`)).not.toContain("0123456789");
});

step("it is locked down, has only the secret that it names, and reaches no store", async () => {
  const { Config, HostConfig, NetworkSettings } = await inspect(SEARCH);
  expect(Config.User).toBe("1000:1000");
  expect(HostConfig).toMatchObject({ ReadonlyRootfs: true, CapDrop: ["ALL"], NanoCpus: 5e8 });
  expect(HostConfig.PortBindings ?? {}).toEqual({});
  expect(Object.values(envOf({ Config })).filter((value) => value.includes("0123456789"))).toEqual([KEY]);
  expect(Object.keys(NetworkSettings.Networks)).toEqual([`${NAME}-accessories`]);
  const [{ Id: app }] = await containers(NAME, "app");
  for (const [store, port] of Object.entries({ postgres: "5432", valkey: "6379" })) {
    const { IPAddress } = (await inspect(`${NAME}-${store}`)).NetworkSettings.Networks[`${NAME}-data`];
    expect([await reaches(app, IPAddress, port), await reaches(SEARCH, IPAddress, port)]).toEqual([
      true,
      false,
    ]);
  }
});

step("status, logs and exec reach it by its name", async () => {
  expect(succeeded(await firsthop("status"))).toMatch(new RegExp(`${SEARCH} +(healthy|starting)`));
  const leak = ["--", BUSYBOX, "sh", "-c", "echo key=$MEILI_MASTER_KEY >/proc/1/fd/1; echo $PWD"];
  expect(succeeded(await firsthop("exec", "search", ...leak))).toBe("/meili_data\n");
  expect(succeeded(await firsthop("logs", "search"))).toMatch(/accessory-search +key=\*\*\*/);
});

step("drift finds it stopped or let into the stores, and a repair keeps its data", async () => {
  expect((await firsthop("drift")).code).toBe(0);
  await docker("network", "connect", `${NAME}-data`, SEARCH);
  await docker("stop", SEARCH);
  expect((await firsthop("status")).code).toBe(2);
  const { drift } = JSON.parse((await firsthop("drift", "--json")).stdout);
  expect(drift.map(({ kind, subject }) => `${kind} ${subject}`).sort()).toEqual([
    `container-stopped ${SEARCH}`,
    `network-attached ${SEARCH}`,
  ]);
  succeeded(await firsthop("drift", "--repair", "--yes"));
  expect(await found()).toHaveLength(1);
});

step("a release does not restart it, and secrets that are files keep their dotted names", async () => {
  const before = await inspect(SEARCH);
  await describe({ app: { secretsAsFiles: true, migrate: undefined } }).apply(ID);
  expect((await inspect(SEARCH)).State.StartedAt).toBe(before.State.StartedAt);
  expect([await appEnv("search.key"), await appEnv("DB_PASS")]).toEqual([KEY, PASSWORD]);
  expect(JSON.stringify(await containers(NAME, "app"))).not.toContain(KEY);
});

step("one that cannot start stops the deploy before the release, and says why", async () => {
  const [serving] = await containers(NAME, "app");
  const { code, output } = await describe({ stock: { writable: ["/srv"] } }).tryApply(ID);
  expect([code, output]).toEqual([1, expect.stringMatching(/accessory-stock crashed.*chown: \/srv/s)]);
  expect((await containers(NAME, "app")).map(({ Id }) => Id)).toEqual([serving.Id]);
});

const LOOSENED = { user: "0", readOnly: false, capabilities: ["CHOWN", "SETUID", "SETGID"] };

step("loosened, it runs, and reaches a store that it refers to", async () => {
  await describe({
    stock: { ...LOOSENED, writable: ["/srv"], env: { "db.host": { from: "postgres.host" } } },
  }).apply(ID);
  expect(await reaches(`${NAME}-accessory-stock`, "postgres", "5432")).toBe(true);
  expect(await project.pendingChanges(ID)).toBe("");
  expect((await firsthop("drift")).code).toBe(0);
});

step(
  "a VOLUME of its image that is not listed is refused, and what 0.2.0 left in one is taken over",
  async () => {
    project.use(released("0.2.0"));
    await describe({ stock: LOOSENED }).apply(ID);
    project.use(REPO);
    await docker(
      "exec",
      "--user=nobody",
      `${NAME}-accessory-stock`,
      "sh",
      "-c",
      "echo kept >/srv/index.html",
    );
    const { code, output } = await describe({ stock: LOOSENED }).tryApply(ID);
    expect([code, output]).toEqual([1, expect.stringContaining("accessories.stock declares VOLUME /srv")]);
    expect(await inApp("wget", "-qO-", "http://stock/")).toBe("kept");
    await describe({ stock: { ...LOOSENED, volumes: { site: "/srv" } } }).apply(ID);
    expect(await inApp("wget", "-qO-", "http://stock/")).toBe("kept");
  },
);

step("one with a volume is removed only with allowDataLoss, and leaves nothing", async () => {
  expect((await describe().tryApply(ID)).output).toContain("prevent_destroy");
  const app = { migrate: undefined };
  await describe({ app, allowDataLoss: true, accessories: {} }).apply(ID);
  expect((await everything(NAME)).filter((name) => name.includes("accessor"))).toEqual([]);
});
