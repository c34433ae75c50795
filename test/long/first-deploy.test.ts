/** What a first deploy meets: an app that binds HOSTNAME, a limited health path, and a name with no DNS yet. */
import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { healthRequest } from "../../stacks/components/health-request.ts";
import { acmeOrders } from "../../traefik/acme.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { startPebble } from "../support/certificates.ts";
import { send } from "../support/http.ts";
import { addressOf, containers, docker, envOf, HOST, newClient, OUTSIDE, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO, run } from "../support/run.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-first";
const project = new Project(SECRETS);
let pebble;

const visit = (url, options) => send(url, { to: HOST, from: newClient(), ca: pebble.root, ...options });
const first = (app) => ({
  first: fixtureEnvironment(80, {
    domain: ["good.test", "late.test"],
    tls: pebble.tls,
    postgres: false,
    secretsFile: ".env.first",
    limits: { writeIp: { limit: 2, window: "1h" } },
    app: { replicas: 2, healthPath: "/api/health", env: { BEHAVIOUR: "binds-hostname" }, ...app },
  }),
});
const serving = () => project.write(".env.first", "").describe(first()).ensure("first");
const logOf = async ({ Id }) => (await run("docker", ["logs", Id])).output;

const step = story();

beforeAll(async () => {
  [pebble] = await Promise.all([startPebble(), buildFixture()]);
  await pebble.point("late.test", OUTSIDE);
  project.write(".env.first", "").write("root.pem", pebble.root);
  await project.describe(first()).init("first");
  await project.apply("first");
  await vi.waitFor(() => visit("https://good.test/healthz"), { timeout: 60_000, interval: 500 });
});

afterAll(async () => {
  await Promise.all([pebble.stop(), wipe(NAME)]);
  project.remove();
});

step(
  "health checks under /api/ spend no budget and cause no warning, with no secret in their command",
  async () => {
    await serving();
    const asked = async () => (await visit("https://good.test/health-checks")).json();
    await vi.waitFor(async () => expect(await asked()).toBeGreaterThan(5), {
      timeout: 60_000,
      interval: 500,
    });
    for (const replica of await containers(NAME, "app")) {
      const { Test } = replica.Config.Healthcheck;
      await docker("exec", replica.Id, ...Test.slice(1));
      expect(Test.join()).not.toContain(envOf(replica).FIRSTHOP_HEALTH_PASS.split(" ")[1]);
      expect(await logOf(replica)).not.toContain("EDGE_SECRET");
    }
  },
);

// The neighbour causes the warning that the step before must not find.
step("an outsider is limited on the health path even with the pass, and a neighbour without it", async () => {
  await serving();
  const [[replica], [edge]] = await Promise.all([containers(NAME, "app"), containers(NAME, "edge")]);
  const options = {
    from: newClient(),
    headers: { "X-Firsthop-Health": envOf(replica).FIRSTHOP_HEALTH_PASS },
  };
  const direct = `http://${addressOf(replica, `${NAME}-app`)}:3000/api/health`;
  const [outside, beside] = [[], []];
  for (let turn = 0; turn < 3; turn++) {
    outside.push((await visit("https://good.test/api/health", options)).status);
    beside.push((await run("docker", ["exec", edge.Id, "wget", "-qO/dev/null", direct])).output.trim());
  }
  expect(outside).toEqual([200, 200, 429]);
  expect(beside).toEqual(["", "", expect.stringContaining("429")]);
});

test("the health request takes any 2xx, and no redirect", async () => {
  const seen = [];
  const server = createServer(({ url, headers, socket }, response) => {
    seen.push(`${url} ${headers.host} ${headers["x-firsthop-health"] ?? "-"}`);
    const { pathname, searchParams } = new URL(url, "http://app");
    if (pathname === "/drop") return socket.destroy();
    if (pathname === "/hints") response.writeEarlyHints({ link: "</a.css>; rel=preload" });
    const location = searchParams.get("to");
    response.writeHead(location ? 307 : url === "/bad" ? 503 : 200, location ? { location } : {});
    response.end("x".repeat(200_000));
  }).listen(8057, OUTSIDE);
  onTestFinished(() => server.close());
  await once(server, "listening");
  const ask = async (path) => {
    const request = healthRequest({ port: 8057, path, domain: "good.test", https: true }, OUTSIDE, "env");
    const { code, output } = await run("docker", [
      "exec",
      "-e",
      "FIRSTHOP_HEALTH_PASS=pass",
      `${NAME}-edge`,
      ...request,
    ]);
    return code === 0 || output.trim();
  };

  expect(await ask("/a?to=/login?token=1")).toMatch(
    /307 Temporary Redirect, a redirect to \/login\. Only 2xx/,
  );
  expect(seen).toEqual(["/a?to=/login?token=1 good.test pass"]);
  expect(await Promise.all(["/hints", "/ok", "/bad", "/drop"].map(ask))).toEqual([
    true,
    true,
    "server returned error: HTTP/1.1 503 Service Unavailable",
    "the connection closed with no answer",
  ]);
});

test("a name whose order failed is ordered again without a restart, and verify waits for it", async () => {
  await serving();
  const [edge] = await containers(NAME, "edge");
  await vi.waitFor(async () => expect(await logOf(edge)).toMatch(/Unable to obtain.*late\.test/), 60_000);
  const env = { NODE_EXTRA_CA_CERTS: project.path("root.pem") };
  const verify = project.start("node", [`${REPO}/dist/cli/main.js`, "verify", "first", "--connect", HOST], {
    env,
  });
  await vi.waitFor(() => expect(verify.output()).toContain("first certificate of late.test"), 120_000);

  await pebble.point("late.test");
  // Cuts the edge's pause short.
  await docker("exec", edge.Id, "sh", "-c", "kill $(pidof sleep)");
  expect((await verify.done).output).toMatch(/passed +tls +late\.test/);
  expect(await logOf(edge)).toContain('ordering a certificate again for "late.test"');
  expect((await containers(NAME, "edge"))[0].State.StartedAt).toBe(edge.State.StartedAt);
});

test("a certificate for several names, as 0.1.0 ordered it, keeps serving when each has its own order", async () => {
  const route = (tls) => {
    const rule = "Host(`a.test`) || Host(`b.test`)";
    const routes = { http: { routers: { old: { entryPoints: ["websecure"], rule, service: "app", tls } } } };
    const write = 'echo "$0" >/routes/draft; mv /routes/draft /routes/old.yml';
    return docker("exec", `${NAME}-edge`, "sh", "-c", write, JSON.stringify(routes));
  };
  const serialOf = async (name) =>
    (await vi.waitFor(() => visit(`https://${name}/healthz`), { timeout: 60_000, interval: 250 })).certificate
      .serialNumber;
  await route({ certResolver: "acme" });
  const shared = await serialOf("a.test");

  await route(acmeOrders(["a.test", "b.test", "c.test"]));
  expect(await serialOf("c.test")).not.toBe(shared);
  expect([await serialOf("a.test"), await serialOf("b.test")]).toEqual([shared, shared]);
});

test("a time-out says what the app listens on, where the user's own HOSTNAME is in the way", async () => {
  const app = {
    replicas: 1,
    startTimeout: "15s",
    env: { BEHAVIOUR: "binds-hostname", HOSTNAME: "127.0.0.2" },
  };
  const { output } = await project.describe(first(app)).tryApply("first");
  expect(output).toMatch(
    /not healthy within 15 s.*It listens on 127\.0\.0\.2:3000\. Make it listen on 0\.0\.0\.0:3000/s,
  );
});

test("a secret that no step could be started with is refused by the plan", async () => {
  const planWith = async (value) => {
    succeeded(
      await project
        .write(".env.first", `BIG='${value}'\n`)
        .describe(first({ secrets: ["BIG"] }))
        .synth(),
    );
    return project.terraform("first", "plan", "-refresh=false");
  };
  // Each takes six bytes in Terraform's JSON.
  const { code, output } = await planWith("<".repeat(22_000));
  expect([code, output.match(/\w+ is the largest/g)]).toEqual([1, ["BIG is the largest"]]);
  succeeded(await planWith("x".repeat(120_000)));
});
