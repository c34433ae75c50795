/** One environment's life: from one box to a swarm of three and back. Prints the figures in docs/swarm.md. */
import { symlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../../cli/host/engine/connect.ts";
import { releaseDroppedVolumes } from "../../cli/host/swarm/ended-tasks.ts";
import { SWARM_KINDS } from "../../cli/review/drift/kinds.ts";
import { FIXTURE_IMAGE, SECRETS } from "../deployed/fixture/index.ts";
import { asVariables, BUCKET_SECRETS, Bucket } from "../support/bucket.ts";
import { selfSigned, startPebble } from "../support/certificates.ts";
import { isOpen, tally } from "../support/http.ts";
import { addressOf, containers, docker, everything, HOST, IMAGES, OUTSIDE } from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { kill } from "../support/lock.ts";
import { Project, succeeded } from "../support/project.ts";
import { REGISTRY_LOGIN } from "../support/registry.ts";
import { Releases } from "../support/releases.ts";
import { must, REPO } from "../support/run.ts";
import { startSentinels } from "../support/sentinel.ts";
import { startSshd } from "../support/sshd.ts";
import {
  APP_IMAGE,
  addressOfNode,
  cable,
  engineOf,
  formSwarm,
  nodesOf,
  on,
  PRIVATE_REGISTRY,
  pushed,
  startEngines,
} from "./lab.ts";

const AWKWARD = `{{.Node.ID}} {{{ \${var.x} a=b "quoted"\nsecond line`;
const project = new Project({
  ...SECRETS,
  ...asVariables(BUCKET_SECRETS),
  TF_VAR_REGISTRY_PASSWORD: REGISTRY_LOGIN.password,
  TF_VAR_OWN_SECRET: `secret ${AWKWARD}`,
});
const site = new Releases(project, "grown", 8200);
const NAME = site.name;
// The lab's kernel may lack IPsec; one test finds out.
const SWARM = { encrypted: false };
const patiently = (check) => vi.waitFor(check, { timeout: 120_000, interval: 500 });
let registries = [];

function describe(release, { app, ...changes } = {}) {
  return site.describe(release, {
    swarm: SWARM,
    edge: { image: pushed(IMAGES.traefik) },
    valkey: { image: pushed(IMAGES.valkey) },
    postgres: { image: pushed(IMAGES.postgres) },
    toolsImage: pushed(IMAGES.busybox),
    agent: { image: pushed(IMAGES.node) },
    registries: [
      { address: PRIVATE_REGISTRY, username: REGISTRY_LOGIN.username, passwordSecret: "REGISTRY_PASSWORD" },
    ],
    limits: {
      routes: {
        limited: { path: "/api/limited", limit: 3, window: "1h" },
        replica: { path: "/api/replica", limit: 20, window: "1h" },
      },
    },
    ...changes,
    app: {
      image: APP_IMAGE,
      replicas: 3,
      stopTimeout: "1s",
      secrets: ["OWN_SECRET"],
      env: { RELEASE: release, BEHAVIOUR: changes.BEHAVIOUR, PLAIN: AWKWARD },
      ...app,
    },
  });
}

const firsthop = (command, ...args) => project.run("firsthop", [command, "grown", ...args]);
async function report(...args) {
  const { code, stdout, output } = await firsthop(...args, "--json");
  expect(code, output).not.toBe(1);
  return { code, ...JSON.parse(stdout) };
}
const services = async (...filters) =>
  (
    await docker(
      "service",
      "ls",
      "--format",
      "{{.Name}}",
      ...[`firsthop.name=${NAME}`, ...filters].flatMap((each) => ["--filter", `label=${each}`]),
    )
  ).split("\n");
const spent = async () => (await site.visit("/api/limited", { from: "203.0.113.251" })).status;

async function expectNoStrays() {
  const kinds = (await services()).map((name) => name.replace(/^firsthop-grown-|-[0-9a-f]{8}$/g, ""));
  expect(kinds.sort()).toEqual(["app", "edge", "postgres", "tools", "valkey", "worker-jobs"]);
}

/** The longest time without a good answer while `work` runs. */
async function longestGap(work) {
  const load = steadyLoad({ get: { everyMs: 50, send: () => site.visit("/records") } });
  await work().finally(() => load.stop());
  const served = load.answers.filter(({ status }) => status === 200).map(({ sentAt, ms }) => sentAt + ms);
  return Math.round(Math.max(...served.slice(1).map((time, index) => time - served[index])));
}

beforeAll(async () => {
  symlinkSync(`${REPO}/node_modules`, project.path("node_modules"));
  registries = await startEngines(project);
  await describe("r0", { swarm: false }).deploy("grown");
  await site.visit("/record?id=from-one-box");
  expect([await spent(), await spent(), await spent()]).toEqual([200, 200, 200]);
}, 600_000);

afterAll(() => {
  for (const registry of registries) registry.stop();
  project.remove();
});

test("a move that cannot work is refused while the box still serves", async () => {
  const started = await site.serviceStarts();
  expect((await describe("r0").tryApply("grown")).output).toContain('Run "docker swarm init" there');
  await formSwarm();

  const dropOverlay = (action) =>
    project.run(`${REPO}/lab/host`, [
      "inside",
      "3",
      "iptables",
      action,
      "INPUT",
      "-p",
      "udp",
      "--dport",
      "4789",
      "-j",
      "DROP",
    ]);
  succeeded(await dropOverlay("-I"));
  const { output } = await describe("r0").tryApply("grown");
  succeeded(await dropOverlay("-D"));
  expect(output).toContain(`An overlay network does not reach ${addressOfNode(3)}. Between the nodes, allow`);
  expect(await site.serviceStarts()).toEqual(started);
  expect(await site.json("/healthz")).toEqual({ release: "r0" });
});

test("doctor says whether this kernel can encrypt an overlay", async () => {
  const state = "src 192.0.2.1 dst 192.0.2.2 proto esp spi 1".split(" ");
  const cipher = ["aead", "rfc4106(gcm(aes))", `0x${"1".repeat(40)}`, "64"];
  const hasIpsec = (await project.run("ip", ["xfrm", "state", "add", ...state, ...cipher])).code === 0;
  describe("r0", { swarm: true });
  const check = (await report("doctor")).checks.find(({ name }) => name === "Swarm");
  expect(check).toMatchObject(
    hasIpsec ? { status: "ok" } : { status: "failed", detail: expect.stringContaining("encrypted: false") },
  );
  console.log("IPsec in this kernel:", hasIpsec);
});

test("one setting and one deploy move it to the swarm with its data, and the next plan is empty", async () => {
  describe("r0");
  expect((await firsthop("plan")).stdout).toContain("every request fails until Traefik is back");
  console.log("Longest gap in the move, ms:", await longestGap(() => project.deploy("grown")));
  expect(await project.pendingChanges("grown")).toBe("");

  expect(await site.json("/records")).toContain("from-one-box");
  expect(await spent()).toBe(429);
  await expectNoStrays();
  expect(await nodesOf(NAME, "app")).toEqual([1, 2, 3]);
  for (const role of ["edge", "valkey", "postgres"]) expect(await nodesOf(NAME, role)).toEqual([1]);
  expect(await site.json("/env?name=PLAIN")).toBe(AWKWARD);
  expect(await site.json("/env?name=OWN_SECRET")).toBe(`secret ${AWKWARD}`);
  await site.visit("/enqueue?name=job");
  await patiently(async () => expect(await site.json("/done")).toEqual(["job"]));
});

test("the app sees true addresses, and only the edge node is open", async () => {
  const headers = { "X-Real-Ip": "192.0.2.1", "X-Forwarded-For": "192.0.2.1" };
  for (const from of ["203.0.113.7", "203.0.113.8", "203.0.113.9"]) {
    expect((await site.visit("/headers", { from, headers })).json()["x-real-ip"]).toBe(from);
  }
  const doors = [1, 2, 3].flatMap((node) =>
    [8200, 3000, 6379, 5432].map((port) => [addressOfNode(node), port]),
  );
  const open = await Promise.all(doors.map((door) => isOpen(...door)));
  expect(doors.filter((_, index) => open[index])).toEqual([[HOST, 8200]]);
  const valkey = addressOf((await containers(NAME, "valkey"))[0], `${NAME}-overlay-data`);
  const knock = async (role, ...nc) =>
    (await firsthop("exec", role, "--", ...nc, "-w", "1", valkey, "6379", "-e", "/bin/true")).code;
  expect([await knock("app", "/.firsthop/busybox", "nc"), await knock("edge", "nc")]).toEqual([0, 1]);
});

test("replicas on three nodes share one exact budget", async () => {
  const ask = () => site.visit("/api/replica", { from: "203.0.113.252" });
  const answers = await Promise.all(Array.from({ length: 90 }, ask));
  expect(tally(answers.map(({ status }) => status))).toEqual({ 200: 20, 429: 70 });
  expect(new Set(answers.filter(({ status }) => status === 200).map(({ text }) => text)).size).toBe(3);
});

test("the commands understand it, and say what they cannot reach", async () => {
  expect((await firsthop("check")).code).toBe(0);
  expect(await report("drift")).toMatchObject({ code: 0, drift: [], undeployed: { addresses: [] } });
  expect((await firsthop("verify", "--connect", HOST)).code).toBe(0);
  const limiters = async () => {
    const { problems, containers } = await report("status");
    expect(problems).toEqual([]);
    return containers.filter(({ role }) => role === "app").map(({ limiter }) => limiter);
  };
  expect(await limiters()).toEqual(["shared", "no answer", "no answer"]);
  expect((await firsthop("logs", "app")).stderr).toContain("Name its engine in swarm.nodes");
  const reset = () => firsthop("limits", "reset", "--ip", "203.0.113.252");
  expect((await reset()).output).toMatch(/swarm.nodes.*The reset is incomplete/s);
  succeeded(await firsthop("backup", "saved"));

  describe("r0", { swarm: { ...SWARM, nodes: [engineOf(2), engineOf(3)] } });
  expect(await limiters()).toEqual(["shared", "shared", "shared"]);
  succeeded(await reset());
  expect((await site.visit("/api/replica", { from: "203.0.113.252" })).status).toBe(200);
  expect(await report("drift")).toMatchObject({ drift: [], outOfReach: [] });
});

test("releases under load fail no request, with secrets as Swarm's files too", async () => {
  const answers = await site.withoutLosingRequests(async () => {
    await describe("r1", { app: { secretsAsFiles: true } }).deploy("grown");
    expect(await site.json("/healthz")).toEqual({ release: "r1" });
    expect(await site.json("/env?name=OWN_SECRET")).toBe(`secret ${AWKWARD}`);
    expect(await project.pendingChanges("grown")).toBe("");
    await describe("r2").deploy("grown");
  });
  console.log("Requests through two releases:", tally(answers.map(({ kind }) => kind)));
  expect(await site.json("/healthz")).toEqual({ release: "r2" });
  expect(await spent()).toBe(429);
  await expectNoStrays();
  expect(await docker("secret", "ls", "--quiet")).toBe("");
});

test("a rollback under load needs no registry, and fails no request", async () => {
  const next = APP_IMAGE.replace(/:[^:]+$/, ":2.0.0");
  await must("docker", ["build", "--tag", "next:2.0.0", "-"], {
    input: `FROM ${FIXTURE_IMAGE}\nENV VERSION=next`,
  });
  await registries[1].push("next:2.0.0", next);
  const registry = (action) =>
    must("iptables", [
      action,
      "INPUT",
      "-p",
      "tcp",
      "--dport",
      PRIVATE_REGISTRY.split(":")[1],
      "-j",
      "REJECT",
    ]);
  const answers = await site.withoutLosingRequests(async () => {
    await describe("r2", { app: { image: next } }).ship("grown");
    expect(await site.json("/env?name=VERSION")).toBe("next");
    await registry("--insert");
    console.log(
      succeeded(await project.startShipping("rollback", "grown").done.finally(() => registry("--delete"))),
    );
  });
  console.log("Requests through a release and its rollback:", answers.length);
  expect(await site.json("/env?name=VERSION")).toBe(null);
  expect((await firsthop("status")).stdout).toMatch(/rolled back/i);
  await expectNoStrays();
  await describe("r2").apply("grown");
});

test("a broken release is rolled back, reported as failed, and fails no request", async () => {
  const broken = [
    [
      { BEHAVIOUR: "crash" },
      /crashed.*Cannot start with redis:\/\/app:\*\*\*@valkey.*previous release is still serving/s,
    ],
    [
      { BEHAVIOUR: "unhealthy", app: { startTimeout: "12s" } },
      /not healthy within 12 s.*503.*The cache is cold/s,
    ],
    [{ BEHAVIOUR: "bad-worker" }, /worker-jobs-\w+ crashed.*The worker lacks a setting/s],
  ];
  const answers = await site.withoutLosingRequests(async () => {
    for (const [changes, explanation] of broken) {
      const { code, output } = await describe("broken", changes).tryApply("grown");
      expect(output).toMatch(explanation);
      expect(code).toBe(1);
      await expectNoStrays();
    }
    await describe("r2").apply("grown");
  });
  expect(answers.filter(({ text }) => text.includes("broken"))).toEqual([]);
  await expectNoStrays();
  expect(await project.pendingChanges("grown")).toBe("");
});

test("services and nodes changed by hand are found as drift, and repaired with the data kept", async () => {
  const [app] = await services("firsthop.role=app");
  const update = (...args) => docker("service", "update", "--detach", ...args);
  await update("--env-add", "RELEASE=by-hand", "--replicas", "4", "--cap-add", "NET_RAW", app);
  await update(
    "--network-add",
    `${NAME}-overlay-outbound`,
    "--publish-add",
    "mode=host,target=5432,published=5432",
    `${NAME}-postgres`,
  );
  succeeded(
    await firsthop("exec", "valkey", "--", "valkey-cli", "config", "set", "maxmemory-policy", "allkeys-lru"),
  );
  await update(
    "--constraint-rm",
    `node.labels.firsthop.${NAME}.data==true`,
    "--constraint-add",
    "node.role==manager",
    `${NAME}-postgres`,
  );
  const [worker] = await services("firsthop.role=worker");
  await docker("service", "rm", worker, `${NAME}-tools`);
  const create = (name, ...flags) =>
    docker(
      ...`service create --detach --stop-signal KILL --endpoint-mode dnsrr --name ${name}`.split(" "),
      ...flags,
      pushed(IMAGES.busybox),
      "sleep",
      "600",
    );
  await create("guest", "--network", `${NAME}-overlay-data`);
  await create(`${NAME}-tools`);
  await create("copy", "--label", `firsthop.name=${NAME}`, "--label", "firsthop.role=app");
  await docker(
    "node",
    "update",
    "--label-add",
    `firsthop.${NAME}.data=true`,
    await on(2, "info", "--format", "{{.Swarm.NodeID}}"),
  );

  const found = await report("drift");
  expect(found.code).toBe(2);
  expect(found.drift.map(({ kind, subject }) => `${kind} ${subject}`)).toEqual(
    expect.arrayContaining([
      ...["env", "replicas", "privileges"].map((kind) => `${kind} ${app}`),
      ...["network-attached", "published-ports"].map((kind) => `${kind} ${NAME}-postgres`),
      `valkey-config ${NAME}-valkey`,
      `placement ${NAME}-postgres`,
      `service-missing ${worker}`,
      `service-replaced ${NAME}-tools`,
      "stray-service copy",
      "foreign-service guest",
      `node-label ${NAME}`,
    ]),
  );
  expect(found.drift.map(({ kind }) => kind)).toEqual(expect.arrayContaining(Object.keys(SWARM_KINDS)));
  expect(JSON.stringify(found)).not.toContain(SECRETS.TF_VAR_VALKEY_PASSWORD);

  // Terraform could put a store on either node, and only a person knows which has the data.
  expect((await firsthop("drift", "--repair", "--yes")).output).toContain("docker node update --label-rm");
  await docker(
    "node",
    "update",
    "--label-rm",
    `firsthop.${NAME}.data`,
    await on(2, "info", "--format", "{{.Swarm.NodeID}}"),
  );
  expect((await report("drift", "--repair", "--yes")).drift).toMatchObject([{ kind: "foreign-service" }]);
  await docker("service", "rm", "guest");
  expect(await site.json("/healthz")).toEqual({ release: "r2" });
  expect(await site.json("/records")).toContain("from-one-box");
  expect(await spent()).toBe(429);
});

test("one deploy changes Traefik, both stores and their passwords, and keeps all data", async () => {
  project.env.TF_VAR_VALKEY_PASSWORD = `valkey ${AWKWARD}`;
  project.env.TF_VAR_POSTGRES_PASSWORD = `postgres ${AWKWARD}`;
  await describe("r2", { edge: { image: pushed(IMAGES.traefik), memoryMb: 300 } }).apply("grown");
  expect(await site.json("/records")).toContain("from-one-box");
  expect(await site.json("/done")).toEqual(["job"]);
  expect(await project.pendingChanges("grown")).toBe("");
  expect((await report("drift")).drift).toEqual([]);
});

test("the site goes on when a worker node is lost", async () => {
  expect(await nodesOf(NAME, "app")).toContain(3);
  const signal = () => AbortSignal.timeout(5000);
  const sender = (path, options) => ({
    everyMs: 20,
    send: () => site.visit(path, { ...options, signal: signal() }),
  });
  const load = steadyLoad({
    a: sender("/healthz"),
    b: sender("/healthz"),
    c: sender("/record", { body: "x" }),
    d: sender("/record", { body: "x" }),
  });
  await patiently(() => expect(load.answers.length).toBeGreaterThan(100));
  const lostAt = performance.now();
  await cable(3, "down");
  await patiently(async () => expect(await nodesOf(NAME, "app", [1, 2])).toHaveLength(3));
  await patiently(async () =>
    expect(
      await docker(
        "service",
        "ps",
        "--filter",
        "desired-state=running",
        "--format",
        "{{.CurrentState}}",
        ...(await services("firsthop.role=app")),
      ),
    ).toMatch(/^(Running .*\n?){3}$/),
  );
  const replacedAfter = performance.now() - lostAt;
  const { problems } = await report("status");
  const answers = await load.stop();

  const failed = failures(answers);
  const lastFailure = Math.max(0, ...failed.map(({ sentAt }) => sentAt - lostAt));
  console.log("A lost node:", {
    sent: answers.length,
    failed: tally(failed.map(({ status }) => status)),
    lastFailure,
    replacedAfter,
  });
  expect(failed.length).toBeLessThan(answers.length / 50);
  expect(failures(answers.slice(-100))).toEqual([]);
  expect(problems.join()).toContain(`(${addressOfNode(3)}) is down`);
  expect(await spent()).toBe(429);

  await describe("r3").apply("grown");
  expect(await site.json("/healthz")).toEqual({ release: "r3" });
  await cable(3, "up");
  await patiently(async () => expect((await report("status")).problems).toEqual([]));
});

test("two edges serve one certificate and one budget, a release switches both, and maintenance covers both", async () => {
  const pair = await selfSigned("DNS:app.test");
  Object.assign(project.env, { TF_VAR_TLS_CERTIFICATE: pair.certificate, TF_VAR_TLS_KEY: pair.key });
  const twoEdges = {
    swarm: { ...SWARM, edges: [engineOf(1), engineOf(2)] },
    tls: { certificate: "own" },
    ports: { http: 8200, https: 8243 },
  };
  const through = (node, path, from = "203.0.113.253") =>
    site.visit(path, { to: addressOfNode(node), from, ca: pair.certificate }, "https://app.test:8243");
  const visitorsGet = () => Promise.all([1, 2].map((node) => through(node, "/page", "203.0.113.252")));
  await report("maintenance", "on", "--allow", "203.0.113.253");
  await describe("r4", twoEdges).apply("grown");
  const page = { status: 503, text: expect.stringContaining("Down for maintenance") };
  expect(await visitorsGet()).toMatchObject([page, page]);
  expect(await nodesOf(NAME, "edge")).toEqual([1, 2]);
  const statuses = [];
  for (const node of [1, 2, 1, 2, 1]) statuses.push((await through(node, "/api/limited")).status);
  expect(statuses).toEqual([200, 200, 200, 429, 429]);
  for (const node of [1, 2]) {
    expect((await through(node, "/headers")).json()["x-real-ip"]).toBe("203.0.113.253");
    expect((await through(node, "/healthz")).json()).toEqual({ release: "r4" });
  }
  expect(await project.pendingChanges("grown")).toBe("");
  expect((await report("drift")).drift).toEqual([]);
  expect((await report("maintenance", "off")).problems).toEqual([]);
  expect(await visitorsGet()).toMatchObject([{ status: 200 }, { status: 200 }]);
});

test("accessories and schedules run on it, and all that has a volume is on the data node", async () => {
  const serving = (folder, more) => ({
    ...{ image: pushed(IMAGES.busybox), port: 8000, stopTimeout: "1s", cpus: 0.5, capabilities: ["CHOWN"] },
    command: [
      "sh",
      "-c",
      `[ -e ${folder}/name ] || hostname >${folder}/name; exec httpd -f -p 8000 -h ${folder}`,
    ],
    ...{ healthPath: "/name", env: { "dotted.name": AWKWARD }, ...more },
  });
  const accessories = { kept: serving("/srv", { volumes: { site: "/srv" } }), loose: serving("/tmp") };
  const gather = "wget -qO- http://kept:8000/name http://loose:8000/name >/data/names";
  await describe("r4", {
    accessories,
    schedules: { gather: { cron: "0 0 1 1 *", command: ["sh", "-c", gather] } },
    app: { volumes: { files: "/data" }, migrate: ["touch", "/data/migrated"] },
  }).apply("grown");
  expect(await project.pendingChanges("grown")).toBe("");
  expect(await nodesOf(NAME, "app")).toEqual([1, 1, 1]);
  succeeded(await firsthop("run", "gather"));
  const seen = succeeded(await firsthop("exec", "app", "--", "cat", "/data/migrated", "/data/names"));
  expect(seen).toMatch(/^(\w{12}\n){2}$/);
  expect(succeeded(await firsthop("exec", "kept", "--", "cat", "/srv/name"))).toBe(seen.slice(0, 13));
  expect([(await report("status")).problems, (await report("drift")).drift]).toEqual([[], []]);
  const { volumes } = await report("backup", "with-volumes");
  expect(Object.keys(volumes).sort()).toEqual(["accessories.kept.volumes.site", "app.volumes.files"]);

  await describe("r4", { allowDataLoss: true }).apply("grown");
  await expectNoStrays();
  expect((await everything(NAME)).filter((name) => /_|accessor|schedule/.test(name))).toEqual([]);
});

test("an ended task is removed for a volume that its service dropped, and not for its image's own", async () => {
  const name = "dropping";
  const service = (verb, ...args) => docker("service", verb, "--quiet", "--update-monitor=1s", ...args);
  const engine = await connect({ sshOptions: [] });
  const endedAfter = async (change) => {
    await service("update", change, name);
    await releaseDroppedVolumes(engine, name);
    return docker(
      "ps",
      "-aq",
      `--filter=label=com.docker.swarm.service.name=${name}`,
      "--filter=status=exited",
    );
  };
  // Postgres's image declares a VOLUME.
  await service(
    "create",
    ...[`--name=${name}`, "--constraint=node.role==manager", "--stop-grace-period=1s"],
    ...[`--mount=source=${name},target=/named`, "--entrypoint=sleep", pushed(IMAGES.postgres), "600"],
  );
  onTestFinished(() => docker("service", "rm", name));
  expect(await endedAfter("--force")).toMatch(/^\w{12}$/);
  expect(await endedAfter("--mount-rm=/named")).toBe("");
  await docker("volume", "rm", name);
});

test("scheduled backups run on it, and a restore stops and starts the app on every node", async () => {
  const bucket = new Bucket(9104);
  const [pebble] = await Promise.all([startPebble(), bucket.start()]);
  onTestFinished(() => Promise.all([pebble.stop(), bucket.remove()]));
  const kept = {
    ...{ image: pushed(IMAGES.busybox), port: 8000, stopTimeout: "1s", volumes: { site: "/srv" } },
    command: ["sh", "-c", "exec httpd -f -p 8000 -h /srv"],
  };
  const backups = bucket.settings({ image: pushed(IMAGES.restic), cron: "* * * * *" });
  const https = { tls: pebble.tls, ports: { http: 80, https: 443 } };
  await describe("r4", { ...https, backups, accessories: { kept }, app: { secretsAsFiles: true } }).apply(
    "grown",
  );
  const visit = (path) => site.visit(path, { ca: pebble.root }, "https://app.test");
  const { serialNumber } = (await patiently(() => visit("/healthz"))).certificate;
  expect(await project.pendingChanges("grown")).toBe("");
  expect(new Set(await nodesOf(NAME, "app")).size).toBeGreaterThan(1);
  const inKept = async (script) => succeeded(await firsthop("exec", "kept", "--", "sh", "-c", script));
  await Promise.all([visit("/record?id=before-the-backup"), inKept("echo before >/srv/word")]);
  const written = Date.now();
  const migrationsIn = (records) => records.filter((id) => id === "migration r4").length;
  const migrated = migrationsIn((await visit("/records")).json());
  await patiently(async () =>
    expect(Date.parse((await report("status")).backups.lastGood?.startedAt)).toBeGreaterThan(written),
  );
  const mistake = new Date().toISOString();
  await Promise.all([visit("/record?id=after-the-backup"), inKept("echo after >/srv/word")]);
  expect((await firsthop("doctor")).output).toMatch(/Backups: .*opens, and has \d+ of /);
  expect(await report("drill")).toMatchObject({ code: 0, problems: [] });

  const args = ["restore", "grown", "--from-repository", "--before", mistake, "--yes"];
  const killed = project.start("node", [`${REPO}/dist/cli/main.js`, ...args]);
  await patiently(async () => expect(await nodesOf(NAME, "app")).toEqual([]));
  await kill(killed);
  expect(succeeded(await project.firsthop(...args))).toContain(
    "Restored valkey, postgres, certificates, accessories.kept",
  );
  const records = (await visit("/records")).json();
  expect((await visit("/healthz")).certificate.serialNumber).toBe(serialNumber);
  expect(["before-the-backup", "after-the-backup"].filter((id) => records.includes(id))).toEqual([
    "before-the-backup",
  ]);
  expect(migrationsIn(records)).toBe(migrated + 1);
  expect(await inKept("cat /srv/word")).toBe("before\n");
  expect(await nodesOf(NAME, "app")).toHaveLength(3);
  expect(await project.pendingChanges("grown")).toBe("");
  await patiently(async () => expect((await report("status")).problems).toEqual([]));
  expect((await report("drift")).drift).toEqual([]);

  await describe("r4", { allowDataLoss: true }).apply("grown");
  await expectNoStrays();
}, 600_000);

test("without the setting it is one box again, where a backup from the swarm restores", async () => {
  await describe("r5", { swarm: false }).apply("grown");
  expect(await site.json("/records")).toContain("migration r4");
  expect(await services()).toEqual([""]);
  expect(await project.pendingChanges("grown")).toBe("");
  succeeded(await firsthop("restore", "saved", "--yes"));
  const records = await site.json("/records");
  expect([records.includes("from-one-box"), records.includes("migration r4")]).toEqual([true, false]);
  succeeded(await describe("r5", { swarm: false, allowDataLoss: true }).synth());
  succeeded(await project.terraform("grown", "destroy", "-auto-approve"));
});

test("a new swarm environment, deployed over SSH, follows an outside Valkey's failover over TLS, and destroy is clean", async () => {
  const pair = await selfSigned(`IP:${OUTSIDE}`);
  const group = await startSentinels({ host: OUTSIDE, pair });
  const sshd = await startSshd(2280);
  onTestFinished(() => Promise.all([group.close(), sshd.stop()]));
  Object.assign(project.env, { TF_VAR_VALKEY_URL: group.url, TF_VAR_VALKEY_CA: pair.certificate });
  await describe("r6", {
    ...sshd.settings,
    valkey: "external",
    allowDataLoss: true,
    workers: {},
    swarm: { ...SWARM, edges: [sshd.settings.engine], nodes: [engineOf(2), engineOf(3)] },
    app: {
      secrets: ["VALKEY_CA"],
      secretsAsFiles: true,
      env: { NODE_EXTRA_CA_CERTS: "/run/secrets/VALKEY_CA" },
    },
  }).deploy("grown");
  expect(await project.pendingChanges("grown")).toBe("");
  expect(await nodesOf(NAME, "valkey")).toEqual([]);
  expect([await spent(), await spent()]).toEqual([200, 200]);
  await group.caughtUp();

  const load = steadyLoad({ write: { everyMs: 20, send: () => site.visit("/record", { body: "x" }) } });
  group.primary.child.kill("SIGKILL");
  await patiently(async () => expect(await group.replica.admin.role()).toContain("master"));
  await patiently(async () => expect((await report("status")).problems).toEqual([]));
  expect(failures(await load.stop())).toEqual([]);
  expect([await spent(), await spent(), await spent(), await spent()]).toEqual([200, 429, 429, 429]);
  expect((await report("drift")).drift).toEqual([]);
  succeeded(await project.tryDestroy("grown"));
  expect(await services()).toEqual([""]);
  expect(await everything(NAME)).toEqual([]);
});
