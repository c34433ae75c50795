/** The example as a team would run it: over SSH, with shared state, ACME and IPv6. */
import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { startPebble } from "../support/certificates.ts";
import { cookiesOf, send, tally } from "../support/http.ts";
import { containers, HOST, HOST_V6, IMAGES, labHost, newClient, wipe } from "../support/lab.ts";
import { startPostgres } from "../support/postgres.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-production";
const SITE = "https://example.test";
const PASSWORD = "correct horse battery staple";
let pebble, sshd, postgres, laptop, pipeline;

const visit = (url, options) => send(url, { to: HOST, from: newClient(), ca: pebble.root, ...options });
const production = (changes) => ({
  production: fixtureEnvironment(80, {
    ...sshd.settings,
    domain: ["example.test", "www.example.test"],
    tls: pebble.tls,
    ipv6: true,
    flood: { perSecond: 5 },
    backend: { pg: { schema_name: "production" } },
    app: {
      image: undefined,
      build: { context: `${REPO}/example`, args: { NODE_IMAGE: IMAGES.node } },
      migrate: ["node", "migrate.js"],
    },
    ...changes,
  }),
});

const step = story();
// A test may have to take the steps first.
vi.setConfig({ testTimeout: 900_000 });

beforeAll(async () => {
  [pebble, sshd, postgres] = await Promise.all([startPebble(), startSshd(2201), startPostgres()]);
  // No engine answers locally, so all that happens goes through sshd.
  const env = {
    ...SECRETS,
    DOCKER_HOST: "unix:///nonexistent",
    PG_CONN_STR: `${postgres.url}?sslmode=disable`,
  };
  [laptop, pipeline] = [new Project(env), new Project(env)].map((project) => project.describe(production()));
});

afterAll(async () => {
  await Promise.all([pebble.stop(), sshd.stop(), postgres.close(), wipe(NAME)]);
  for (const project of [laptop, pipeline]) project.remove();
});

step("a host whose key is not known is refused", async () => {
  writeFileSync(pipeline.path("no hosts"), "");
  succeeded(
    await pipeline
      .describe(production({ ssh: { ...sshd.settings.ssh, knownHostsFile: "no hosts" } }))
      .synth(),
  );
  succeeded(await pipeline.terraform("production", "init"));
  expect((await pipeline.tryApply("production")).output).toMatch(/Host key\s+verification\s+failed/);
  expect(await containers(NAME)).toEqual([]);
});

step("of two deploys at once, one goes through sshd and the other is refused", async () => {
  const first = laptop.startDeploy("production");
  await vi.waitFor(() => expect(first.output()).toContain("Creating..."), 120_000);
  const second = await pipeline.describe(production()).tryDeploy("production");
  expect(second.output).toContain("Error acquiring the state lock");
  expect(second.code).toBe(1);

  succeeded(await first.done);
  expect(await pipeline.pendingChanges("production")).toBe("");
});

const certified = step("every domain has an ACME certificate, HSTS and a redirect from HTTP", async () => {
  for (const domain of ["example.test", "www.example.test"]) {
    const response = await vi.waitFor(() => visit(`https://${domain}/healthz`), {
      timeout: 60_000,
      interval: 500,
    });
    expect(response.certificate.issuer.CN).toContain("Pebble");
    expect(response.headers["strict-transport-security"]).toBe("max-age=31536000");
    const redirect = await visit(`http://${domain}/sign-in?next=1`);
    expect([redirect.status, redirect.headers.location]).toEqual([301, `https://${domain}/sign-in?next=1`]);
  }
  const old = { minVersion: "TLSv1", maxVersion: "TLSv1.1", ciphers: "DEFAULT@SECLEVEL=0" };
  await expect(visit(SITE, old)).rejects.toThrow(/alert protocol version/);
  expect((await visit(`${SITE}/healthz`, { maxVersion: "TLSv1.2" })).status).toBe(200);
});

test("cookies are secure, and cross-site writes are refused, behind TLS", async () => {
  await certified();
  const json = { name: "Test", email: "secure@example.com", password: PASSWORD };
  const signedUp = await visit(`${SITE}/api/auth/sign-up/email`, { json, headers: { origin: SITE } });
  expect(signedUp.headers["set-cookie"].join("\n")).toMatch(/__Secure-better-auth.session_token=.*Secure/);
  for (const path of ["/api/notes", "/api/auth/update-user"]) {
    const write = async (host, origin) => {
      const headers = { origin, cookie: cookiesOf(signedUp) };
      return (await visit(host + path, { json: { text: "A note", name: "New" }, headers })).status;
    };
    expect(await write(SITE, "https://elsewhere.test")).toBe(403);
    expect(await write(SITE, SITE)).toBeLessThan(300);
    expect(await write("https://www.example.test", "https://www.example.test")).toBeLessThan(300);
  }
});

test("IPv6 clients in one /64 share a budget at both layers, and another /64 has its own", async () => {
  await certified();
  const over6 = (from, path, options) => visit(SITE + path, { to: HOST_V6, from, ...options });
  expect((await over6("2001:db8:c00:1::a", "/api/whoami")).json().ip).toBe("2001:db8:c00:1::a");

  const signIn = (from, number) =>
    over6(from, "/api/auth/sign-in/email", {
      json: { email: `v6-${number}@example.com`, password: PASSWORD },
    });
  const attempts = await Promise.all(
    ["a", "a", "b", "b"].map((host, number) => signIn(`2001:db8:c00:2::${host}`, number)),
  );
  expect(tally(attempts.map(({ status }) => status))).toEqual({ 401: 3, 429: 1 });
  expect(attempts.find(({ status }) => status === 429).json().retryAfter).toBeGreaterThan(0);
  expect((await signIn("2001:db8:c00:3::a", 5)).status).toBe(401);

  // One request per address, so only a shared budget can refuse any.
  const pages = async (address) => {
    const answers = await Promise.all(
      Array.from({ length: 40 }, (_, index) => over6(address(index + 1), "/healthz")),
    );
    return tally(answers.map(({ status }) => status));
  };
  const [shared, apart] = await Promise.all([
    pages((host) => `2001:db8:c00:4::${host}`),
    pages((subnet) => `2001:db8:c01:${subnet}::1`),
  ]);
  expect(shared[429]).toBeGreaterThan(0);
  expect(apart).toEqual({ 200: 40 });
});

test("the certificate outlives Traefik, in a deploy from another machine", async () => {
  await certified();
  const { serialNumber } = (await visit(`${SITE}/healthz`)).certificate;
  const [before] = await containers(NAME, "edge");
  await pebble.stop();
  await pipeline.describe(production({ edge: { memoryMb: 300 } })).apply("production");

  expect((await containers(NAME, "edge"))[0].Id).not.toBe(before.Id);
  expect((await visit(`${SITE}/healthz`)).certificate.serialNumber).toBe(serialNumber);
});

test("an engine that hides IPv6 addresses is refused, with the fix", async () => {
  await labHost("up", "2", "--ip6tables=false");
  const project = new Project({ ...SECRETS, DOCKER_HOST: process.env.DOCKER_HOST.replace("/1/", "/2/") });
  try {
    succeeded(
      await project
        .describe({ hidden: fixtureEnvironment(8130, { ipv6: true, app: { image: IMAGES.node } }) })
        .synth(),
    );
    await project.terraform("hidden", "init");
    expect((await project.tryApply("hidden")).output).toMatch(
      /hides IPv6 clients' addresses.*"ip6tables": true/,
    );
  } finally {
    project.remove();
    await labHost("stop", "2");
  }
});
