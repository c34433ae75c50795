/** Redirects, a site's password, noindex and the deny list, for an owner and its guest on a real Traefik. */
import { afterAll, beforeAll, expect, vi } from "vitest";
import { verifierPassword } from "../../stacks/components/verifier.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { selfSigned, startPebble } from "../support/certificates.ts";
import { send, tally } from "../support/http.ts";
import { containers, docker, envOf, HOST, HOST_V6, newClient, OUTSIDE, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const PASSWORD = 'pä:ss {{ .x }} "$${y}" `%{z}` \\ 🔑';
const EDGE = "firsthop-shop-edge";
const [DENIED, DENIED_BY_GUEST] = ["203.0.113.251", "203.0.113.252"];
const basicAuth = { user: "team", passwordSecret: "SITE_PASSWORD" };
const MANY = Array.from(
  { length: 5000 },
  (_, n) => `${100 + (n % 90)}.${100 + Math.floor(n / 90)}.100.128/25`,
);

const step = story();
const project = new Project({ ...SECRETS, TF_VAR_SITE_PASSWORD: `${PASSWORD}\n` });
const patiently = (check) => vi.waitFor(check, { timeout: 120_000, interval: 250 });
const login = (password = PASSWORD, user = "team") => ({
  authorization: `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`,
});
const visit = (url, options) => send(url, { to: HOST, from: newClient(), ca: pebble.root, ...options });
const statusOf = async (url, options) => (await visit(url, options)).status;
const report = async (...args) => JSON.parse((await project.firsthop(...args, "--json")).stdout);
const driftOf = async (id) => (await report("drift", id)).drift.map(({ what }) => what);
let pebble;

function describe({ shop, blog } = {}) {
  const site = (settings) => fixtureEnvironment(80, { postgres: false, allowDataLoss: true, ...settings });
  return project.describe({
    shop: site({
      domain: ["shop.test", "help.test"],
      redirects: { "www.shop.test": "shop.test", "old.test": "shop.test", "faq.test": "help.test" },
      tls: pebble.tls,
      ipv6: true,
      app: { replicas: 1 },
      limits: {
        allow: [DENIED],
        // The ACME server is denied too.
        deny: [...MANY, `::ffff:${DENIED}`, "2001:DB8:c00:6::/64", OUTSIDE],
      },
      ...shop,
    }),
    blog: site({
      domain: "blog.test",
      redirects: { "www.blog.test": "blog.test" },
      tls: {},
      edge: { join: "firsthop-shop" },
      // In production the fixture's limiter would not start without its secret.
      app: { replicas: 1, limiter: false, healthPath: "/healthz?deep=1", env: { NODE_ENV: "test" } },
      basicAuth,
      noindex: true,
      flood: { perSecond: 5 },
      limits: { deny: [DENIED_BY_GUEST] },
      ...blog,
    }),
  });
}

/** With no secret on the machine. */
async function verify(id) {
  const env = Object.fromEntries(Object.keys(project.env).map((name) => [name, ""]));
  const words = [`${project.source}/dist/cli/main.js`, "verify", id, "--connect", HOST];
  return project.run("node", words, { env: { ...env, NODE_EXTRA_CA_CERTS: project.path("root.pem") } });
}

beforeAll(async () => {
  [pebble] = await Promise.all([startPebble(), buildFixture()]);
  project.write("root.pem", pebble.root);
});

afterAll(async () => {
  await pebble.stop();
  for (const id of ["shop", "blog"]) await wipe(`firsthop-${id}`);
  project.remove();
});

step("a redirect has a certificate, and keeps path and query", async () => {
  await describe().ship("shop");
  const output = await project.deploy("blog");
  expect(output + project.read("cdktf.out/stacks/blog/cdk.tf.json")).not.toContain("pä:ss");

  const targets = { "www.shop": "shop", old: "shop", faq: "help", "www.blog": "blog" };
  const path = "/a%2Fb/c%20d/?q=$1&next=https://x.test/%3F&{{y}}";
  for (const [source, target] of Object.entries(targets)) {
    for (const scheme of ["https", "http"]) {
      const { status, headers } = await patiently(() => visit(`${scheme}://${source}.test`, { path }));
      expect([status, headers.location]).toEqual([301, `https://${target}.test${path}`]);
    }
  }
  expect(
    await visit("https://old.test/form", { body: "a", headers: { host: "OLD.test.:443" } }),
  ).toMatchObject({
    status: 308,
    headers: { location: "https://shop.test/form", "strict-transport-security": expect.any(String) },
  });
});

step("the password guards every path, and the app never sees it", async () => {
  await patiently(() => visit("https://blog.test/"));
  for (const path of ["/", "/healthz", "/api/firsthop-probe", "/.well-known/acme-challenge/x"])
    expect(await statusOf(`https://blog.test${path}`)).toBe(401);
  for (const headers of [login("wrong"), login(""), login(PASSWORD, "other"), { "x-firsthop-verify": "1" }])
    expect(await statusOf("https://blog.test/healthz", { headers })).toBe(401);
  const seen = (await visit("https://blog.test/headers", { headers: login() })).json();
  expect(seen).toMatchObject({ host: "blog.test" });
  expect(seen).not.toHaveProperty("authorization");
  expect(await docker("exec", EDGE, "sh", "-c", "cat /routes/*.yml")).not.toMatch(/pä:ss|UNHASHED/);

  const [replica] = await containers("firsthop-blog", "app");
  const verifier = login(verifierPassword(envOf(replica).FIRSTHOP_HEALTH_PASS), "firsthop-verify");
  const headers = { ...verifier, "x-firsthop-verify": "1" };
  expect(await statusOf("https://blog.test/healthz", { headers })).toBe(200);
  expect(await statusOf("https://blog.test/healthz", { headers, body: "a" })).toBe(401);
  expect(await statusOf("https://blog.test/headers", { headers })).toBe(401);
});

step("a denied address gets 403 from its own site's edge, and from no other's", async () => {
  const statuses = (from, ...hosts) =>
    Promise.all(
      hosts.flatMap((host) =>
        ["http", "https"].map((scheme) =>
          statusOf(`${scheme}://${host}.test/healthz`, { from, ...(from.includes(":") && { to: HOST_V6 }) }),
        ),
      ),
    );
  await patiently(() => Promise.all([visit("https://shop.test/"), visit("https://help.test/")]));
  for (const from of [DENIED, "2001:db8:c00:6::9"]) {
    expect(tally(await statuses(from, "shop", "help", "old"))).toEqual({ 403: 6 });
    expect(await statuses(from, "blog", "www.blog")).toEqual([301, 401, 301, 301]);
  }
  expect((await visit("https://shop.test/logo.png", { from: DENIED })).text).toBe("Forbidden");
  expect(tally(await statuses(DENIED_BY_GUEST, "blog", "www.blog"))).toEqual({ 403: 4 });
  for (const from of [DENIED_BY_GUEST, "2001:db8:c00:7::9"])
    expect(await statuses(from, "shop")).toEqual([301, 200]);
});

step("every answer passes the flood limit, and has noindex", async () => {
  const cases = [
    ["https://blog.test/healthz", 200, { headers: login() }],
    ["https://blog.test/", 401],
    ["http://blog.test/", 301],
    ["https://www.blog.test/", 301],
    ["https://blog.test/", 403, { from: DENIED_BY_GUEST }],
  ];
  for (const [url, status, options] of cases) {
    const from = newClient();
    // The port that only redirects takes 25 connections from one address.
    const answers = await Promise.all(Array.from({ length: 24 }, () => visit(url, { from, ...options })));
    expect(Object.keys(tally(answers.map((answer) => answer.status)))).toEqual([`${status}`, "429"]);
    expect(tally(answers.map(({ headers }) => headers["x-robots-tag"]))).toEqual({ noindex: 24 });
  }
  expect((await visit("https://shop.test/healthz")).headers).not.toHaveProperty("x-robots-tag");
});

step("verify needs no secret, and says when this machine is denied", async () => {
  const output = succeeded(await verify("blog"));
  for (const line of [/passed +password +blog/, /passed +health +blog/, /passed +redirect +www.blog/])
    expect(output).toMatch(line);
  expect(await verify("shop")).toMatchObject({ code: 1, stderr: expect.stringContaining("limits.deny") });
});

step("none of it is drift, until it is tampered with", async () => {
  expect([await driftOf("shop"), await driftOf("blog")]).toEqual([[], []]);
  expect(succeeded(await project.firsthop("plan", "blog"))).toContain("No changes.");
  const edits = `s/"guest_firsthop-blog_password",//; s/${DENIED_BY_GUEST}/192.0.2.1/g; s,https://blog.test/,https://x.test/,; s/team:{SHA}./team:{SHA}-/`;
  await docker("exec", EDGE, "sed", "-i", edits, "/routes/guest_firsthop-blog.yml");
  await patiently(async () => expect(await statusOf("https://blog.test/healthz")).toBe(200));
  const { drift } = await report("drift", "blog");
  for (const what of ["app.middlewares", "deny.rule", "redirectRegex.replacement", "basicAuth.users"])
    expect(drift.map((each) => each.what).join()).toContain(what);
  expect(JSON.stringify(drift)).not.toMatch(/SHA|pä:ss/);
  const { code, stdout } = await verify("blog");
  expect([
    code,
    stdout
      .match(/^failed +\w+/gm)
      .join()
      .replace(/ +/g, " "),
  ]).toEqual([2, "failed password,failed redirect"]);

  succeeded(await project.firsthop("drift", "blog", "--repair", "--yes"));
  expect(await statusOf("https://blog.test/healthz")).toBe(401);
});

step(
  "a password that comes during maintenance guards the page, and redirects and refusals go on",
  async () => {
    succeeded(await project.firsthop("maintenance", "shop", "on"));
    const output = await describe({ shop: { basicAuth, limits: { deny: [DENIED] } } }).ship("shop");
    expect(output).not.toContain("pä:ss");
    await patiently(async () => expect(await statusOf("https://shop.test/healthz")).toBe(401));
    expect((await visit("https://shop.test/healthz")).headers["firsthop-maintenance"]).toBe("on");
    expect(await statusOf("https://shop.test/healthz", { headers: login() })).toBe(503);
    expect(await statusOf("https://shop.test/healthz", { headers: login(), from: DENIED })).toBe(403);
    expect(await statusOf("https://old.test/")).toBe(301);
    expect((await verify("shop")).stderr).toContain("is in maintenance");
    expect(await driftOf("shop")).toEqual([]);

    succeeded(await project.firsthop("maintenance", "shop", "off"));
    expect(succeeded(await verify("shop"))).toMatch(
      /passed +true-address +help.test.*passed +redirect +faq.test/s,
    );
  },
);

step("a missing password is refused, as is an own certificate that lacks a redirect's name", async () => {
  project.env.TF_VAR_SITE_PASSWORD = "";
  const tryBlog = () => project.startShipping("deploy", "blog").done;
  expect((await tryBlog()).output).toContain("The secret SITE_PASSWORD is missing");

  const own = await selfSigned("DNS:blog.test");
  Object.assign(project.env, { TF_VAR_TLS_CERTIFICATE: own.certificate, TF_VAR_TLS_KEY: own.key });
  describe({ blog: { basicAuth: undefined, tls: { certificate: "own" } } });
  expect((await tryBlog()).output).toContain("not www.blog.test");
  expect(await statusOf("https://blog.test/healthz")).toBe(401);
});
