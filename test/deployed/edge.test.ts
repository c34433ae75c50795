/** The edge's behaviour and the less common settings, deployed with OpenTofu. */
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { WebSocket } from "ws";
import { FORGEABLE_HEADERS } from "../../traefik/address-headers.ts";
import { selfSigned, startPebble } from "../support/certificates.ts";
import { send, tally } from "../support/http.ts";
import { containers, envOf, HOST, IMAGES, newClient, OUTSIDE, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { startRegistry } from "../support/registry.ts";
import { REPO, run } from "../support/run.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "./fixture/index.ts";

const NAME = "firsthop-staging";
const SITE = "https://app.test:8143";
const REGISTRY = "127.0.0.1:5001";
const PRIVATE_IMAGE = `${REGISTRY}/private/busybox:1.35.0`;
const AWKWARD = `\${var.x} %{ if } $\${a} \${TfToken[TOKEN.1]} "double" 'single' @ # \\ \\n é 😀\nsecond line\n $`;
const project = new Project({
  ...SECRETS,
  TERRAFORM_BINARY_NAME: "tofu",
  TF_VAR_FROM_VARIABLE: `v ${AWKWARD}`,
});
let pair, registry, pebble;

const visit = (path, options) =>
  send(SITE + path, { to: HOST, from: newClient(), ca: pair.certificate, ...options });
const setting = async (name) => (await visit(`/env?name=${name}`)).json();
const staging = ({ app, ...changes } = {}) => ({
  staging: fixtureEnvironment(8140, {
    ports: { http: 8140, https: 8143 },
    tls: { certificate: "own" },
    edge: { readTimeout: "2s" },
    postgres: false,
    toolsImage: PRIVATE_IMAGE,
    registries: [{ address: REGISTRY, username: "deploy", passwordSecret: "REGISTRY_PASSWORD" }],
    secretsFile: ".env.staging",
    app: { env: { PLAIN: AWKWARD }, secrets: ["FROM_FILE", "FROM_VARIABLE"], outbound: false, ...app },
    ...changes,
  }),
});

/** As PowerShell would save it: UTF-16 with a byte order mark and CRLF. */
function saveSecrets({ certificate, key }) {
  const text = `\uFEFF# Staging
export REGISTRY_PASSWORD = "registry secret"
from_file=\`f ${AWKWARD}\`  # a comment
HTTPREQ_PASSWORD=dns-api-secret
DATABASE_URL=postgres://user:p%40ss@database.test/app
TLS_CERTIFICATE='${certificate}'
TLS_KEY="${key.replaceAll("\n", "\\n")}"
`;
  project.write(".env.staging", Buffer.from(text.replaceAll("\n", "\r\n"), "utf16le"));
}

async function pushToPrivateRegistry() {
  registry = await startRegistry(project, REGISTRY, {
    isPrivate: true,
    launcher: [`${REPO}/lab/host`, "inside", "1"],
  });
  await registry.push(IMAGES.busybox, PRIVATE_IMAGE);
}

beforeAll(async () => {
  [pair, pebble] = await Promise.all([
    selfSigned("DNS:app.test"),
    startPebble(),
    buildFixture(),
    pushToPrivateRegistry(),
  ]);
  expect((await run("docker", ["pull", PRIVATE_IMAGE])).output).toContain("no basic auth credentials");
  saveSecrets(pair);
  expect(await project.describe(staging()).deploy("staging")).toContain("OpenTofu");
});

beforeEach(async () => {
  saveSecrets(pair);
  await project.describe(staging()).ensureServing("staging");
});

afterAll(async () => {
  registry.stop();
  await Promise.all([registry.done, pebble.stop(), wipe(NAME)]);
  project.remove();
});

test("the plan after a deploy is empty", async () => {
  await project.ensure("staging");
  expect(await project.pendingChanges("staging")).toBe("");
});

test("any characters in a value or a secret arrive unchanged", async () => {
  expect(await setting("PLAIN")).toBe(AWKWARD);
  expect(await setting("FROM_FILE")).toBe(`f ${AWKWARD}`);
  expect(await setting("FROM_VARIABLE")).toBe(`v ${AWKWARD}`);
  expect(await setting("REGISTRY_PASSWORD")).toBeNull();
  expect(await setting("DATABASE_URL")).toBeNull();
});

test("no header that could name a client's address reaches the app as the client wrote it", async () => {
  const forged = ["X-Real-Ip", "X-Forwarded-For", "X-Forwarded-Host", ...FORGEABLE_HEADERS].map((name) => [
    name,
    "192.0.2.66",
  ]);
  const from = newClient();
  const seen = (
    await visit("/headers", { from, headers: { ...Object.fromEntries(forged), "X-Other": "kept" } })
  ).json();
  expect(seen).toMatchObject({ "x-real-ip": from, "x-forwarded-for": from, "x-other": "kept" });
  expect(JSON.stringify(seen)).not.toContain("192.0.2.66");
});

/** Asks for a path many times at once over HTTP/2 from one address, as a browser or a flood would. */
async function atOnce(count, path, authority = "app.test") {
  const tls = { ca: pair.certificate, servername: "app.test", localAddress: newClient() };
  // A connection carries too few streams for a flood to outrun the limit on a slow machine.
  const sessions = Array.from({ length: Math.floor(count / 100) }, () =>
    connectHttp2(`https://${HOST}:8143`, tls),
  );
  await Promise.all(sessions.map((session) => once(session, "remoteSettings")));
  const ask = async (_, index) =>
    (
      await once(
        sessions[index % sessions.length].request({ ":path": path, ":authority": authority }).resume(),
        "response",
      )
    )[0][":status"];
  return tally(
    await Promise.all(Array.from({ length: count }, ask)).finally(() =>
      sessions.map((session) => session.destroy()),
    ),
  );
}

test("a page with 100 assets loads", async () => {
  expect(await atOnce(101, "/healthz")).toEqual({ 200: 101 });
});

test("a flood of page loads is refused at the edge, and does not reach the app", async () => {
  const [flood, bystander] = await Promise.all([atOnce(2000, "/page"), visit("/healthz")]);
  expect(flood[429]).toBeGreaterThan(0);
  expect(flood[200] + flood[429]).toBe(2000);
  expect((await visit("/pages")).json()).toBe(flood[200]);
  expect(bystander.status).toBe(200);
});

test("an unknown host gets 404, and is limited too", async () => {
  expect(Object.keys(await atOnce(2000, "/page", "other.test"))).toEqual(["404", "429"]);
});

test("a slow client is cut off, while a WebSocket and a slow response outlast the same time-out", async () => {
  const socket = new WebSocket(`wss://${HOST}:8143`, {
    ca: pair.certificate,
    servername: "app.test",
    headers: { host: "app.test" },
  });
  await once(socket, "open");
  const slow = connect(8140, HOST).on("error", () => {});
  slow.write("GET / HTTP/1.1\r\nHost: app.test\r\n");
  const [answer] = await Promise.all([
    visit("/record?ms=3000", { body: "note" }),
    once(slow.resume(), "close"),
  ]);

  expect(answer.status).toBe(200);
  socket.send("still here");
  expect(String((await once(socket, "message"))[0])).toBe("still here");
  socket.close();
});

const reachesOutside = async () => {
  const [app] = await containers(NAME, "app");
  return (await run("docker", ["exec", app.Id, "nc", "-w", "1", OUTSIDE, "14000", "-e", "true"])).code === 0;
};

test("an app with no outbound network reaches nothing outside", async () => {
  expect(await reachesOutside()).toBe(false);
});

test("a certificate for another name is refused, and the old one stays", async () => {
  saveSecrets(await selfSigned("DNS:other.test"));
  expect((await project.tryApply("staging")).output).toContain(
    "TLS_CERTIFICATE is for DNS:other.test, not app.test",
  );
  expect((await visit("/healthz")).status).toBe(200);
});

test("a broken release leaves the old one serving under OpenTofu too", async () => {
  const { output } = await project
    .describe(staging({ app: { env: { BEHAVIOUR: "crash" } } }))
    .tryApply("staging");
  expect(output).toContain("crashed");
  expect(await setting("PLAIN")).toBe(AWKWARD);
});

test("the DNS challenge, secrets as files, an outside database and an outbound network", async () => {
  const changes = {
    tls: { ...pebble.tls, dns: pebble.dns },
    postgres: "external",
    app: { secretsAsFiles: true, outbound: true },
  };
  await project.describe(staging(changes)).apply("staging");

  const ask = async (name) => (await visit(`/env?name=${name}`, { ca: pebble.root })).json();
  expect(await vi.waitFor(() => ask("FROM_FILE"), { timeout: 60_000, interval: 500 })).toBe(`f ${AWKWARD}`);
  expect(await ask("DATABASE_URL")).toBe("postgres://user:p%40ss@database.test/app");
  const apps = await containers(NAME, "app");
  expect(apps).toHaveLength(1);
  expect(envOf(apps[0])).toMatchObject({ VALKEY_URL_FILE: "/run/secrets/VALKEY_URL" });
  expect(JSON.stringify(apps)).not.toContain(SECRETS.TF_VAR_VALKEY_PASSWORD);
  expect(await reachesOutside()).toBe(true);
});
