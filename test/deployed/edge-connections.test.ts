/** One address cannot exhaust the edge, from the moment that an upgrade replaces it. */
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { selfSigned } from "../support/certificates.ts";
import { HOARDS, hoard } from "../support/hoarders.ts";
import { send } from "../support/http.ts";
import { containers, docker, HOST, HOST_V6, newClient, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { story } from "../support/story.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "./fixture/index.ts";

const NAME = "firsthop-gate";
const PORTS = { http: 8146, https: 8147 };
const SITE = `https://app.test:${PORTS.https}`;
/** As a user would have added it under the last release. */
const OWN_ROUTER = `({ gate }) => cdktf.TerraformStack.of(gate).addOverride("locals.step_switch.routes.http.routers.own", {
  entryPoints: ["websecure"], rule: "Host(\`app.test\`) && Path(\`/own\`)", tls: {},
  middlewares: ["flood-rate", "flood-in-flight"], service: "noop@internal",
})`;
let project, pair;

const visit = (path, options) =>
  send(SITE + path, { to: HOST, from: newClient(), ca: pair.certificate, ...options });
const describe = (changes) => {
  const settings = { ports: PORTS, tls: { certificate: "own" }, ipv6: true, postgres: false };
  const edge = { readTimeout: "5m" };
  return project.describe(
    { gate: fixtureEnvironment(PORTS.http, { ...settings, edge, ...changes }) },
    OWN_ROUTER,
  );
};

/** Connections that send nothing at all. */
async function expectHeld(expected, options) {
  const { held, release } = await hoard({ bytes: () => "" }, { count: 120, from: newClient(), ...options });
  await vi.waitFor(() => expect(held()).toBe(expected), 20_000).finally(release);
}

const step = story();

beforeAll(async () => {
  [pair] = await Promise.all([selfSigned("DNS:app.test"), buildFixture()]);
  project = new Project({ ...SECRETS, TF_VAR_TLS_CERTIFICATE: pair.certificate, TF_VAR_TLS_KEY: pair.key });
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

const deployed = step("a deploy leaves one routes file, and a user's own router serves", async () => {
  await describe().apply("gate");
  expect(await docker("exec", `${NAME}-edge`, "find", "/routes", "-name", "*.yml")).toBe(
    "/routes/routes.yml",
  );
  expect([(await visit("/own")).status, (await visit("/healthz")).status]).toEqual([418, 200]);
});

test("an address holds 100 connections, and 25 on the port that only redirects", async () => {
  await deployed();
  await describe().ensure("gate");
  await expectHeld(25, { ports: { http: PORTS.http } });
  await expectHeld(100, { ports: { https: PORTS.https }, to: HOST_V6, from: "2001:db8:c00:9::1" });
});

test.for(Object.keys(HOARDS))("another client is served beside one that sends %s", async (name) => {
  await deployed();
  const { release } = await hoard(HOARDS[name], { count: 200, from: newClient(), ports: PORTS });
  expect((await visit("/healthz").finally(release)).status).toBe(200);
  expect((await containers(NAME, "edge"))[0]).toMatchObject({ RestartCount: 0, State: { OOMKilled: false } });
});

test("the app sees the client's address, port and scheme, and a client's own PROXY header is refused", async () => {
  await deployed();
  const from = "2001:db8:c00:a::1";
  expect((await visit("/headers", { to: HOST_V6, from })).json()).toMatchObject({
    "x-real-ip": from,
    "x-forwarded-for": from,
    "x-forwarded-port": String(PORTS.https),
    "x-forwarded-proto": "https",
  });
  const socket = connect(PORTS.http, HOST);
  socket.write("PROXY TCP4 192.0.2.66 192.0.2.1 1 80\r\nGET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
  expect(await text(socket)).toMatch(/^HTTP\/1.1 400 /);
});

test("as many cookies as Node takes arrive, over both protocols, and far more get 431 from the edge", async () => {
  await deployed();
  const cookies = Array.from({ length: 50 }, (_, index) => `c${index}=${"a".repeat(305)}`);
  const cookie = cookies.join("; ");
  expect((await visit("/headers", { headers: { cookie } })).json().cookie).toBe(cookie);

  const session = connectHttp2(`https://${HOST}:${PORTS.https}`, {
    ca: pair.certificate,
    servername: "app.test",
  });
  await once(session, "remoteSettings");
  const answer = text(session.request({ ":path": "/headers", ":authority": "app.test", cookie: cookies }));
  expect(JSON.parse(await answer.finally(() => session.destroy())).cookie).toBe(cookie);

  // The app never sees this path, so the refusal is Traefik's.
  expect((await visit("/own", { headers: { cookie: cookie.repeat(2) } })).status).toBe(431);
});

test("flood.connections changes the limit without restarting Traefik", async () => {
  await deployed();
  const [before] = await containers(NAME, "edge");
  await describe({ flood: { connections: 110 } }).apply("gate");
  await expectHeld(110, { ports: { https: PORTS.https } });
  expect((await containers(NAME, "edge"))[0].Id).toBe(before.Id);
});
