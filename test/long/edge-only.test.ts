/** An owner with no app, and a guest on it, with certificates from a real ACME server. */
import { symlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { startPebble } from "../support/certificates.ts";
import { send } from "../support/http.ts";
import { containers, docker, everything, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-front";
const ONLY_AN_EDGE = ["certificates", "edge", "metrics", "public", "routes", "settled", "state", "state"].map(
  (key) => `${NAME}-${key}`,
);
const step = story();
const [front, blog] = [new Project(), new Project(SECRETS)];
let pebble;

const describeFront = (more) =>
  front.describe({
    front: {
      app: false,
      tls: pebble.tls,
      redirects: { "old.test": "blog.test" },
      edge: { image: IMAGES.traefik },
      toolsImage: IMAGES.busybox,
      agent: { image: IMAGES.node },
      ...more,
    },
  });
const run = (command, ...args) => front.firsthop(command, "front", ...args);
const visit = (url) => send(url, { to: HOST, from: newClient(), ca: pebble.root });
const answers = (url, status) =>
  vi.waitFor(async () => expect((await visit(url)).status).toBe(status), { timeout: 90_000, interval: 250 });
const refusal = ({ code, stderr }) => (code === 1 ? stderr : `It exited with ${code}.`);

beforeAll(async () => {
  symlinkSync(`${REPO}/node_modules`, front.path("node_modules"));
  [pebble] = await Promise.all([startPebble(), buildFixture()]);
});

afterAll(async () => {
  await pebble.stop();
  for (const name of [NAME, "firsthop-blog"]) await wipe(name);
  for (const project of [front, blog]) project.remove();
});

step("it deploys with no domain and no secret, and answers 404", async () => {
  expect(succeeded(await describeFront().startShipping("deploy", "front").done)).toContain(
    "an edge with no app",
  );
  expect((await everything(NAME)).sort()).toEqual(ONLY_AN_EDGE);
  await answers("http://blog.test/", 404);
  await answers("https://old.test/a?b", 301);
  await front.synth();
  await front.terraform("front", "init");
  expect(await front.pendingChanges("front")).toBe("");
});

step("it serves a guest", async () => {
  const guest = { domain: "blog.test", tls: {}, postgres: false, allowDataLoss: true, edge: { join: NAME } };
  await blog.describe({ blog: fixtureEnvironment(80, guest) }).ship("blog");
  await answers("https://blog.test/healthz", 200);
  await answers("http://other.test/", 404);
});

step("the commands work, or say why there is nothing to do", async () => {
  front.env.NODE_EXTRA_CA_CERTS = front.write("root.pem", pebble.root).path("root.pem");
  expect(succeeded(await run("status"))).toMatch(/^front \(no app\): up.*Guest firsthop-blog: blog.test/s);
  succeeded(await run("drift"));
  expect(succeeded(await run("verify", "--connect", HOST))).toMatch(/passed +unknown-host/);
  expect((await run("doctor")).stdout).toMatch(/^ok +Secrets: none is needed.*^ok +Ports/ms);
  expect(succeeded(await run("logs"))).toContain("Traefik");
  expect(refusal(await run("rollback", "--yes"))).toContain("has no app");
  expect(refusal(await run("maintenance", "on"))).toContain("has no app");
  expect(refusal(await run("limits"))).toContain("has no app");
});

step("its backup holds the guests' certificates", async () => {
  expect(succeeded(await run("backup", "saved"))).toContain("Backed up certificates of front");
  const started = () => docker("inspect", "--format", "{{.State.StartedAt}}", `${NAME}-edge`);
  const before = await started();
  succeeded(await run("restore", "saved", "--yes"));
  expect(await started()).toBe(before);
  await answers("https://blog.test/healthz", 200);
});

step("it can get an app, and lose it only with allowDataLoss", async () => {
  Object.assign(front.env, SECRETS);
  front.describe({ front: fixtureEnvironment(80, { tls: pebble.tls, postgres: false }) });
  await front.deploy("front");
  await answers("https://app.test/healthz", 200);

  expect(refusal(await describeFront().startShipping("deploy", "front").done)).toMatch(/valkey.* holds data/);
  expect(await containers(NAME)).toHaveLength(3);
  succeeded(await describeFront({ allowDataLoss: true }).startShipping("deploy", "front").done);
  expect((await everything(NAME)).sort()).toEqual(ONLY_AN_EDGE);
  await answers("http://app.test/healthz", 404);
  await answers("https://blog.test/healthz", 200);
});

step("it is destroyed once its guest is", async () => {
  expect(refusal(await front.startShipping("destroy", "front").done)).toContain("also serves firsthop-blog");
  succeeded(await blog.startShipping("destroy", "blog").done);
  succeeded(await front.startShipping("destroy", "front").done);
  expect(await everything(NAME)).toEqual([]);
});
