/** With its defaults, the edge lets a visitor's requests through as they are, and one address cannot exhaust it. */
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { selfSigned } from "../support/certificates.ts";
import { HOARDS, hoard } from "../support/hoarders.ts";
import { send } from "../support/http.ts";
import { containers, docker, HOST, HOST_V6, newClient, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { story } from "../support/story.ts";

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
  return project.describe({ gate: fixtureEnvironment(PORTS.http, { ...settings, ...changes }) }, OWN_ROUTER);
};

/** Connections that send nothing at all. */
async function expectHeld(expected, options) {
  const { held, release } = await hoard({ bytes: () => "" }, { count: 120, from: newClient(), ...options });
  await vi.waitFor(() => expect(held()).toBe(expected), 20_000).finally(release);
}

/** An HTTP/2 connection, as a browser has. */
async function browser(localAddress = newClient()) {
  const session = connectHttp2(`https://${HOST}:${PORTS.https}`, {
    // In MB. With more than this waiting to be sent, Node itself resets the streams.
    maxSessionMemory: 100,
    ca: pair.certificate,
    servername: "app.test",
    localAddress,
  });
  onTestFinished(() => session.destroy());
  await once(session, "remoteSettings");
  const start = (path, headers) => session.request({ ":path": path, ":authority": "app.test", ...headers });
  const answerTo = async (stream) => {
    const [headers] = await once(stream, "response");
    return { status: headers[":status"], headers, text: await text(stream) };
  };
  return { start, answerTo, ask: (path, headers) => answerTo(start(path, headers).end()) };
}

const step = story();

beforeAll(async () => {
  [pair] = await Promise.all([selfSigned("DNS:app.test"), buildFixture()]);
  project = new Project({
    ...SECRETS,
    TF_VAR_TLS_CERTIFICATE: pair.certificate,
    TF_VAR_TLS_KEY: pair.key,
    TF_VAR_SITE_PASSWORD: "open sesame",
  });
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
  // Traefik may still be reading what the kernel has taken.
  if (name.includes("stalled")) await sleep(4000);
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

test("three tabs of 190 scripts load whole, and a flood is held", async () => {
  await deployed();
  const from = newClient();
  const tabs = await Promise.all([browser(from), browser(from), browser(from)]);
  const load = async (each, path) =>
    (await Promise.all(tabs.flatMap(({ ask }) => Array.from({ length: each }, () => ask(path))))).map(
      ({ status }) => status,
    );
  expect(new Set(await load(190, "/record?ms=100"))).toEqual(new Set([200]));
  const started = Date.now();
  const admitted = (await load(1000, "/page")).filter((status) => status === 200).length;
  expect(admitted).toBeLessThan(Math.min(3000, 751 + (Date.now() - started) / 10));
});

test("an upload that keeps moving for over 30 s arrives, and one past maxBody gets 413", async () => {
  await deployed();
  const { start, answerTo } = await browser();
  const upload = async (pieces, bytes, pauseMs) => {
    const stream = start("/upload", { ":method": "POST" }).on("error", () => {});
    const answer = answerTo(stream);
    for (let piece = 0; piece < pieces; piece++) await sleep(pauseMs, stream.write(Buffer.alloc(bytes)));
    stream.end();
    return answer;
  };
  const [slow, large] = await Promise.all([upload(33, 1000, 1000), upload(40, 2 ** 20, 0)]);
  expect([slow.text, large.status]).toEqual(["33000", 413]);
});

test("the app gets the path, the query and the headers that were sent, but for aliases of the address", async () => {
  await deployed();
  const { ask } = await browser();
  const seen = JSON.parse((await ask("/url/w_320/https://cdn.test/a.png?points=38.7,-9.1;41.1,-8.6")).text);
  const { pathname, searchParams } = new URL(seen, SITE);
  expect([pathname, [...searchParams]]).toEqual([
    "/url/w_320/https://cdn.test/a.png",
    [["points", "38.7,-9.1;41.1,-8.6"]],
  ]);

  const aliases = ["x_real_ip", "x.real.ip", "x-forwarded.for", "x_forwarded_for", "cf_connecting-ip"];
  const forged = Object.fromEntries(aliases.map((name) => [name, "192.0.2.66"]));
  const headers = (await ask("/headers", { ...forged, api_key: "kept", "a.b": "kept" })).text;
  expect(JSON.parse(headers)).toMatchObject({ api_key: "kept", "a.b": "kept" });
  expect(headers).not.toContain("192.0.2.66");

  const roundabout = await Promise.all(Array.from({ length: 101 }, () => ask("//x/../api/./limited")));
  expect(roundabout.filter(({ status }) => status === 429)).toHaveLength(1);
});

test("behind a password, a preflight gets the app's CORS headers and nothing else of it", async () => {
  await deployed();
  await describe({ basicAuth: { user: "team", passwordSecret: "SITE_PASSWORD" } }).apply("gate");
  const { ask } = await browser();
  const asking = { origin: "https://other.test", "access-control-request-method": "PUT" };
  for (const answer of [
    await ask("/cors", { ":method": "OPTIONS", ...asking }),
    await visit("/cors", { method: "OPTIONS", headers: asking }),
  ]) {
    expect(answer).toMatchObject({
      status: 200,
      text: "",
      headers: { "access-control-allow-origin": asking.origin },
    });
    expect(answer.headers["set-cookie"]).toBeUndefined();
  }
  const others = [
    ask("/cors", asking),
    ask("/cors", { ":method": "OPTIONS", origin: asking.origin }),
    ask("/api/firsthop-probe/../../page", { "x-firsthop-verify": "1" }),
    ask("//page"),
  ];
  expect((await Promise.all(others)).map(({ status }) => status)).toEqual([401, 401, 401, 401]);
});

test("flood.connections changes the limit without restarting Traefik", async () => {
  await deployed();
  const [before] = await containers(NAME, "edge");
  await describe({ flood: { connections: 110 } }).apply("gate");
  await expectHeld(110, { ports: { https: PORTS.https } });
  expect((await containers(NAME, "edge"))[0].Id).toBe(before.Id);
});
