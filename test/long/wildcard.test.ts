/** Wildcard domains, on real Traefik with a real ACME server. */
import { afterAll, beforeAll, expect, vi } from "vitest";
import { readScript } from "../../stacks/scripts.ts";
import { RETRY_CERTIFICATES_ARGUMENTS } from "../../traefik/acme.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { selfSigned, startPebble } from "../support/certificates.ts";
import { send } from "../support/http.ts";
import { containers, docker, HOST, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-tenants";
const DOMAINS = ["*.Shop.test", "shop.test", "www.shop.test"];
const project = new Project({ ...SECRETS, TF_VAR_HTTPREQ_PASSWORD: "dns-api-secret" });
let pebble;

const described = (changes) =>
  project.describe({
    tenants: fixtureEnvironment(8183, {
      domain: DOMAINS,
      ports: { https: 8184 },
      tls: { ...pebble.tls, dns: pebble.dns },
      postgres: false,
      ...changes,
    }),
  });
const visit = (host, path = "/healthz", options = {}) =>
  send(`https://${host}:8184${path}`, { to: HOST, from: newClient(), ca: pebble.root, ...options });
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 500 });
const firsthop = (command, ...args) => project.firsthop(command, "tenants", ...args);
const edge = async () => (await containers(NAME, "edge"))[0];

/** What one turn of the edge's loop says. */
async function reordered() {
  const once = readScript("traefik/retry-certificates.sh")
    .replace("while :", "for turn in 1")
    .replace("tick_seconds=300", "tick_seconds=0")
    .replace('exec "$@"', "wait");
  return docker("exec", (await edge()).Id, "sh", "-c", once, "sh", ...RETRY_CERTIFICATES_ARGUMENTS);
}

beforeAll(async () => {
  [pebble] = await Promise.all([startPebble(), buildFixture()]);
  project.write("root.pem", pebble.root).env.NODE_EXTRA_CA_CERTS = project.path("root.pem");
  project.env.TF_VAR_HTTPREQ_PASSWORD = "refused-by-the-dns-api";
  await described().init("tenants");
  await project.apply("tenants");
});

afterAll(async () => {
  await Promise.all([pebble.stop(), wipe(NAME)]);
  project.remove();
});

const step = story();

step(
  "the edge orders again until one certificate has the wildcard and its base, and then rests",
  async () => {
    expect(await reordered()).toBe('firsthop: ordering a certificate again for "*.shop.test" "shop.test"');
    project.env.TF_VAR_HTTPREQ_PASSWORD = "dns-api-secret";
    await project.apply("tenants");
    for (const host of ["ann.shop.test", "www.shop.test", "shop.test"]) {
      const { certificate } = await eventually(() => visit(host));
      expect(certificate.subjectaltname.split(", ").sort()).toEqual(["DNS:*.shop.test", "DNS:shop.test"]);
    }
    await eventually(async () => expect(await reordered()).toBe(""));
  },
);

step("one label under it is routed, and nothing else", async () => {
  const statusOf = async (host) => [
    host,
    (await visit("shop.test", "/healthz", { headers: { host } })).status,
  ];
  const served = [
    "ann.shop.test",
    "ANN.Shop.TEST",
    "a-1.shop.test:8184",
    "ann.shop.test.",
    "xn--bcher-kva.shop.test",
  ];
  const others = [
    "a.b.shop.test",
    "annshop.test",
    "ann.shopxtest",
    "ann.shop.test.example.test",
    ".shop.test",
    "*.shop.test",
  ];
  expect(await Promise.all(served.map(statusOf))).toEqual(served.map((host) => [host, 200]));
  expect(await Promise.all(others.map(statusOf))).toEqual(others.map((host) => [host, 404]));
  const { headers } = await send("http://ann.shop.test:8183/page", { to: HOST, from: newClient() });
  expect(headers.location).toBe("https://ann.shop.test:8184/page");
  const env = async (name) => (await visit("shop.test", `/env?name=${name}`)).json();
  expect(await env("BETTER_AUTH_URL")).toBe("https://shop.test:8184");
  expect((await env("BETTER_AUTH_TRUSTED_ORIGINS")).split(",")).toContain("https://*.shop.test:8184");
});

step("verify, status and drift find nothing wrong, and a restore brings the certificate", async () => {
  const verified = succeeded(await firsthop("verify", "--connect", HOST));
  expect(verified).toMatch(/passed +tls +\*\.shop\.test.*passed +true-address +\*\.shop\.test/s);
  expect(succeeded(await firsthop("status"))).toContain("Certificate for *.shop.test: until");
  succeeded(await firsthop("drift"));
  const serial = async () => (await visit("ann.shop.test")).certificate.serialNumber;
  const before = await serial();
  succeeded(await firsthop("backup", "copy", "--only", "certificates"));
  await docker("exec", (await edge()).Id, "rm", "/certificates/acme.json");
  succeeded(await firsthop("restore", "copy", "--yes"));
  expect(await eventually(serial)).toBe(before);
});

step("a new wildcard restarts no edge, and all hosts share a client's flood budget", async () => {
  const { Id } = await edge();
  await described({ domain: [...DOMAINS, "*.eu.shop.test"], flood: { perSecond: 2 } }).apply("tenants");
  await eventually(() => visit("ann.eu.shop.test"));
  expect((await edge()).Id).toBe(Id);
  const from = newClient();
  const all = Array.from({ length: 40 }, (_, index) =>
    visit(`tenant${index}.shop.test`, "/healthz", { from }),
  );
  expect((await Promise.all(all)).map(({ status }) => status)).toContain(429);
});

step("a certificate of your own must have the wildcard", async () => {
  const withOwn = async (...names) => {
    const { key, certificate } = await selfSigned(...names.map((name) => `DNS:${name}`));
    Object.assign(project.env, { TF_VAR_TLS_KEY: key, TF_VAR_TLS_CERTIFICATE: certificate });
    return { certificate, ...(await described({ tls: { certificate: "own" } }).tryApply("tenants")) };
  };
  expect((await withOwn("shop.test", "www.shop.test")).output).toMatch(/not \*\.shop\.test\. Use one/);
  const good = await withOwn("shop.test", "*.shop.test");
  succeeded(good);
  expect((await visit("ann.shop.test", "/healthz", { ca: good.certificate })).status).toBe(200);
});
