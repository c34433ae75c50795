/** Several projects on one Traefik, with certificates from a real ACME server. */

import { symlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { buildFixture, fixtureEnvironment, MIGRATE, SECRETS } from "../deployed/fixture/index.ts";
import { selfSigned, startPebble } from "../support/certificates.ts";
import { send } from "../support/http.ts";
import {
  addressOf,
  containers,
  docker,
  envOf,
  everything,
  HOST,
  IMAGES,
  newClient,
  wipe,
} from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO } from "../support/run.ts";
import { story } from "../support/story.ts";

const OWNER = "firsthop-shop";
const EDGE = `${OWNER}-edge`;
const step = story();
const patiently = (check) => vi.waitFor(check, { timeout: 120_000, interval: 250 });
let pebble;

/** One project with one environment, at <id>.test. */
class Site {
  constructor(id, base) {
    const secret = { TF_VAR_EDGE_SECRET: `${id}-edge-secret-0123456789abcdef0123456789` };
    Object.assign(this, {
      id,
      base,
      name: `firsthop-${id}`,
      project: new Project({ ...SECRETS, ...secret }),
    });
    symlinkSync(`${REPO}/node_modules`, this.project.path("node_modules"));
  }

  describe(RELEASE, { app, ...changes } = {}) {
    const { app: baseApp, ...base } = this.base();
    const settings = { domain: `${this.id}.test`, postgres: false, allowDataLoss: true, ...base, ...changes };
    this.project.describe({
      [this.id]: fixtureEnvironment(80, { ...settings, app: { env: { RELEASE }, ...baseApp, ...app } }),
    });
    return this;
  }

  try = (command) => this.project.startShipping(command, this.id).done;
  ship = async () => succeeded(await this.try("deploy"));
  firsthop = (command, ...args) => this.project.firsthop(command, this.id, ...args);
  report = async (command, ...args) => JSON.parse((await this.firsthop(command, ...args, "--json")).stdout);
  visit = (path = "/healthz", options = {}, origin = `https://${this.id}.test`) =>
    send(origin + path, { to: HOST, from: newClient(), ca: pebble.root, ...options });
  serves = (release, ...where) =>
    patiently(async () => expect((await this.visit("/healthz", ...where)).json()).toEqual({ release }));
  replica = async () => (await containers(this.name, "app"))[0];
}

const guest = (more) => () => ({ tls: {}, edge: { join: OWNER }, ...more });
const shop = new Site("shop", () => ({ tls: pebble.tls }));
const blog = new Site("blog", guest({ postgres: {}, app: { migrate: MIGRATE }, flood: { perSecond: 200 } }));
const wiki = new Site("wiki", guest({ flood: { perSecond: 1, burst: 2 } }));
const rival = new Site("rival", guest());
const ALL = [shop, blog, wiki, rival];

/** Runs `work` under requests to each site, of which none may fail. */
async function undisturbed(sites, work) {
  const kinds = sites.map((site) => [site.id, { everyMs: 50, send: () => site.visit() }]);
  const load = steadyLoad(Object.fromEntries(kinds));
  await work().finally(() => load.stop());
  expect(failures(load.answers)).toEqual([]);
  console.log(`${load.answers.length} requests, none failed`);
}

const driftOf = async (site) =>
  (await site.report("drift")).drift.map(({ kind, what }) => `${kind}: ${what}`);
const inEdge = (script) => docker("exec", EDGE, "sh", "-c", script);
const edgeNetworks = async () => Object.keys((await containers(OWNER, "edge"))[0].NetworkSettings.Networks);
const refusal = ({ code, stderr }) => (code === 1 ? stderr : `It exited with ${code}.`);

beforeAll(async () => {
  [pebble] = await Promise.all([startPebble(), buildFixture()]);
});

afterAll(async () => {
  await pebble.stop();
  for (const { name, project } of ALL) {
    await wipe(name);
    project.remove();
  }
});

step("a guest needs its owner, and a port clash suggests join", async () => {
  expect(refusal(await blog.describe("b1").try("deploy"))).toContain(
    `edge.join is "${OWNER}", and no environment`,
  );
  await shop.describe("s1").ship();
  await shop.serves("s1");

  rival.describe("r1", { edge: {}, tls: false });
  const hint = `80 is taken by the Traefik of ${OWNER}. Share it with edge: { join: "${OWNER}" }`;
  expect(refusal(await rival.try("deploy"))).toContain(hint);
  expect((await rival.firsthop("doctor")).stdout).toContain(hint);
  expect((await blog.firsthop("doctor")).stdout).toMatch(
    /^ok +Edge: the Traefik of firsthop-shop can serve blog.test/m,
  );
});

step("guests arrive and release with no failed request for anyone, while others deploy", async () => {
  await undisturbed([shop], async () => {
    const [output] = await Promise.all([
      blog.ship(),
      wiki.describe("w1").project.deploy("wiki"),
      shop.describe("s2").ship(),
    ]);
    expect(output).toContain("through the Traefik of firsthop-shop");
    await Promise.all([blog.serves("b1"), wiki.serves("w1")]);
  });
  await undisturbed([shop, blog, wiki], () =>
    Promise.all([shop.describe("s3").ship(), blog.describe("b2").ship(), wiki.describe("w2").ship()]),
  );
  await Promise.all([shop.serves("s3"), blog.serves("b2"), wiki.serves("w2")]);
  expect(await docker("ps", "-q", "--filter", "label=firsthop.role=edge")).not.toContain("\n");
  expect(await shop.project.ship("shop")).toContain("up to date");
  expect(await wiki.project.deploy("wiki")).toContain("No changes.");
});

step(
  "each has its own proof and flood limit, and reaches neither another's containers nor the metrics",
  async () => {
    const from = newClient();
    const headers = (await blog.visit("/headers", { from })).json();
    const [own, others] = [await blog.replica(), [await shop.replica(), await wiki.replica()]];
    expect(headers["x-real-ip"]).toBe(from);
    const isSent = (replica) => Object.values(headers).includes(envOf(replica).EDGE_SECRET);
    expect([own, ...others].map(isSent)).toEqual([true, false, false]);
    expect((await blog.visit("/a?b", {}, "http://blog.test")).headers.location).toBe("https://blog.test/a?b");

    const burst = (site) =>
      Promise.all(Array.from({ length: 10 }, async () => (await site.visit("/page", { from })).status));
    expect(await burst(wiki)).toContain(429);
    expect(await burst(blog)).not.toContain(429);

    const script = `fetch(process.argv[1], { signal: AbortSignal.timeout(3000) })
      .then(async (answer) => answer.status + " " + (await answer.text()), () => "no answer")
      .then(console.log)`;
    const ask = (replica, url) => docker("exec", replica.Id, "node", "-e", script, url);
    const [edge] = await containers(OWNER, "edge");
    expect(await ask(others[0], `http://${EDGE}:8083/metrics`)).toContain("traefik_config_reloads_total");
    expect(await ask(own, `http://${EDGE}:8083/metrics`)).toBe("403 Forbidden");
    const unreachable = [
      `http://${EDGE}:8082/api/rawdata`,
      `http://${addressOf(edge, `${OWNER}-metrics`)}:8083/metrics`,
      ...others.flatMap((replica) =>
        Object.values(replica.NetworkSettings.Networks).map(
          ({ IPAddress }) => `http://${IPAddress}:3000/healthz`,
        ),
      ),
    ];
    for (const answer of await Promise.all(unreachable.map((url) => ask(own, url))))
      expect(answer).toBe("no answer");
  },
);

step("status, drift, verify, plan, limits and maintenance work on both sides", async () => {
  expect((await shop.firsthop("status")).stdout).toMatch(
    /Guest firsthop-blog: blog.test\nGuest firsthop-wiki: wiki.test/,
  );
  expect(await blog.report("status")).toMatchObject({
    problems: [],
    joined: { name: OWNER, isConnected: true },
    certificates: [{ domain: "blog.test", daysLeft: expect.any(Number) }],
  });
  blog.project.write("root.pem", pebble.root).env.NODE_EXTRA_CA_CERTS = blog.project.path("root.pem");
  succeeded(await blog.firsthop("verify", "--connect", HOST));
  expect(succeeded(await blog.firsthop("plan"))).toContain("No changes.");
  expect((await blog.report("limits")).flood).toMatchObject({ perSecond: 200 });

  succeeded(await wiki.firsthop("maintenance", "on"));
  expect(await wiki.visit()).toMatchObject({ status: 503, text: expect.stringContaining("maintenance") });
  await shop.describe("s3", { flood: { inFlight: 99 } }).ship();
  expect([(await wiki.visit()).status, (await blog.visit()).status]).toEqual([503, 200]);
  expect(await Promise.all([shop, blog, wiki].map(driftOf))).toEqual([[], [], []]);
  succeeded(await wiki.firsthop("maintenance", "off"));
});

step("drift knows a true guest from a stranger's network, file or container", async () => {
  await docker("network", "create", "--internal", "--label", "firsthop.name=stranger", "stranger-app");
  await docker("network", "connect", "stranger-app", EDGE);
  await docker("network", "connect", "firsthop-blog-app", (await wiki.replica()).Id);
  await inEdge("echo '{}' >/routes/guest_stranger.yml");
  const file = "routes-extra-file: /routes/guest_stranger.yml";
  expect((await driftOf(shop)).sort()).toEqual(["network-attached: stranger-app", file]);
  expect((await driftOf(blog)).sort()).toEqual(["foreign-container: firsthop-blog-app", file]);
  await docker("network", "disconnect", "firsthop-blog-app", (await wiki.replica()).Id);

  // This replaces the edge.
  succeeded(await shop.firsthop("drift", "--repair", "--yes"));
  await Promise.all([blog.serves("b2"), wiki.serves("w2")]);
  await docker("network", "rm", "stranger-app");

  await inEdge("rm /routes/guest_firsthop-blog.yml");
  await docker("network", "disconnect", "firsthop-blog-app", EDGE);
  expect((await blog.firsthop("status")).code).toBe(2);
  expect(await driftOf(shop)).toEqual(["network-detached: firsthop-blog-app"]);
  succeeded(await blog.firsthop("drift", "--repair", "--yes"));
  await blog.serves("b2");
});

step("a replaced or restarted edge serves every guest again, even if its owner's release fails", async () => {
  const broken = { edge: { memoryMb: 300 }, app: { migrate: ["false"] } };
  expect(refusal(await shop.describe("s4", broken).try("deploy"))).toContain("The migration exited");
  await Promise.all([shop.serves("s3"), blog.serves("b2"), wiki.serves("w2")]);
  await shop.describe("s3", { edge: { memoryMb: 300 } }).ship();
  await docker("restart", "-t", "1", EDGE);
  await Promise.all([shop.serves("s3"), blog.serves("b2"), wiki.serves("w2")]);
});

step("a domain that is taken is refused by name, and of two that race for one, one gets it", async () => {
  await undisturbed([shop, blog], async () => {
    expect(refusal(await rival.describe("r1", { domain: "Blog.test" }).try("deploy"))).toContain(
      'blog.test is taken: firsthop-blog (the environment "blog") serves it',
    );
    const captor = await selfSigned("DNS:rival.test", "DNS:shop.test");
    Object.assign(rival.project.env, {
      TF_VAR_TLS_CERTIFICATE: captor.certificate,
      TF_VAR_TLS_KEY: captor.key,
    });
    rival.describe("r1", { tls: { certificate: "own" } });
    expect(refusal(await rival.try("deploy"))).toContain(
      "covers shop.test, so Traefik would serve it for firsthop-shop",
    );
    expect(await edgeNetworks()).not.toContain("firsthop-rival-app");

    // Text before a certificate is allowed, and this would break Traefik's template.
    const pair = await selfSigned("DNS:rival.test", "DNS:shared.test");
    Object.assign(rival.project.env, {
      TF_VAR_TLS_CERTIFICATE: `{{ a\n${pair.certificate}`,
      TF_VAR_TLS_KEY: pair.key,
    });
    await rival.ship();
    await rival.serves("r1", { ca: pair.certificate });

    Object.assign(wiki.project.env, { TF_VAR_TLS_CERTIFICATE: pair.certificate, TF_VAR_TLS_KEY: pair.key });
    await wiki.describe("w3", { domain: "shared.test", tls: { certificate: "own" } }).ship();
    await wiki.serves("w3", { ca: pair.certificate }, "https://shared.test");
  });

  await rival.describe("r1", { tls: false }).ship();
  const racers = [rival, wiki].map((site) =>
    site.describe(site.id, { tls: false, domain: [`${site.id}.test`, "prize.test"] }),
  );
  const outcomes = await Promise.all(racers.map((site) => site.try("deploy")));
  expect(outcomes.map(({ code }) => code).sort()).toEqual([0, 1]);
  const winner = racers[outcomes.findIndex(({ code }) => code === 0)];
  expect(outcomes.map(({ stderr }) => stderr).join()).toContain(`prize.test is taken: ${winner.name}`);
  await winner.serves(winner.id, {}, "http://prize.test");
  const taken = await shop
    .describe("s3", { edge: { memoryMb: 300 }, domain: ["shop.test", "prize.test"] })
    .try("deploy");
  expect(refusal(taken)).toContain(`prize.test is taken: ${winner.name}`);
  await shop.describe("s3", { edge: { memoryMb: 300 } }).ship();
});

step("the owner cannot be destroyed, or lose what guests need", async () => {
  const [edge] = await containers(OWNER, "edge");
  await undisturbed([shop, blog], async () => {
    expect(refusal(await shop.try("destroy"))).toMatch(/also serves firsthop-blog.*cannot be destroyed/);
    expect(await driftOf(shop)).toEqual([]);
    expect(refusal(await shop.describe("s3", { tls: false }).try("deploy"))).toMatch(
      /firsthop-blog .* needs HTTPS/,
    );
    const moved = { tls: pebble.tls, ports: { https: 8443 } };
    expect(refusal(await shop.describe("s3", moved).try("deploy"))).toMatch(
      /firsthop-blog .* needs port 443/,
    );
  });
  expect((await containers(OWNER, "edge"))[0].Id).toBe(edge.Id);
  await shop.describe("s3", { edge: { memoryMb: 300 } }).ship();
});

step("a guest gets an edge of its own and goes back, with its data", async () => {
  await blog.visit("/record?id=kept");
  const apart = { edge: {}, tls: false, ports: { http: 8240 } };
  await undisturbed([shop], async () => {
    await blog.describe("b3", apart).ship();
    expect((await blog.visit("/records", {}, "http://blog.test:8240")).json()).toContain("kept");
    expect((await blog.visit("/", {}, "http://blog.test")).status).toBe(404);
    expect(await edgeNetworks()).not.toContain("firsthop-blog-app");

    const wildcard = await blog.describe("b4", { domain: ["blog.test", "*.blog.test"] }).try("deploy");
    expect(refusal(wildcard)).toContain("needs the DNS challenge");
    await blog.serves("b3", {}, "http://blog.test:8240");

    await blog.describe("b4").ship();
    await blog.serves("b4");
  });
  expect((await blog.visit("/records")).json()).toContain("kept");
  expect((await everything(blog.name)).filter((name) => /-(edge|routes|public)$/.test(name))).toEqual([]);
  expect(await Promise.all([shop, blog].map(driftOf))).toEqual([[], []]);
});

step("a change of edge keeps maintenance on, and keeps the site's own certificates", async () => {
  const tls = { ...pebble.tls, dns: { provider: "exec" } };
  const apart = { edge: {}, tls, ports: { http: 8240, https: 8241 }, allowDataLoss: false };
  const statusAt = async (origin) =>
    (await blog.visit("/healthz", { rejectUnauthorized: false }, origin)).status;
  const inCertificates = (script) =>
    docker("run", "--rm", "-v", `${blog.name}-certificates:/c`, IMAGES.busybox, "sh", "-c", script);
  succeeded(await blog.firsthop("maintenance", "on"));
  await blog.describe("b4", apart).ship();
  expect(await statusAt("https://blog.test:8241")).toBe(503);
  await inCertificates("echo kept >/c/mark");

  await blog.describe("b4", { allowDataLoss: false }).ship();
  expect(await statusAt("https://blog.test")).toBe(503);
  expect(await inCertificates("cat /c/mark")).toBe("kept");
  succeeded(await blog.firsthop("maintenance", "off"));
  await blog.describe("b4").ship();
  await blog.serves("b4");
});

step("guests leave, one while the edge is stopped and one by hand, and then the owner can go", async () => {
  await undisturbed([shop, blog], async () => succeeded(await wiki.project.tryDestroy("wiki")));
  await docker("stop", "-t", "1", EDGE);
  succeeded(await blog.try("destroy"));
  await docker("start", EDGE);
  await shop.serves("s3");
  expect([...(await everything(wiki.name)), ...(await everything(blog.name))]).toEqual([]);
  expect(await inEdge("find /routes -type f | sort")).not.toMatch(/wiki|blog/);

  await docker("network", "disconnect", "firsthop-rival-app", EDGE);
  await wipe(rival.name);
  expect((await shop.report("status")).guests).toEqual([]);
  succeeded(await shop.try("destroy"));
  expect(await everything(OWNER)).toEqual([]);
});
