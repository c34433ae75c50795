/** Each problem is caused for real, in an environment of its own, and the environments wait side by side. */
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, test, vi } from "vitest";
import { buildFixture, MIGRATE, WORK } from "../deployed/fixture/index.ts";
import { selfSignedFor } from "../support/certificates.ts";
import { isOpen, send } from "../support/http.ts";
import { docker, HOST, IMAGES, newClient, OUTSIDE } from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { succeeded } from "../support/project.ts";
import { ALERTS, startReceiver, TOKEN } from "../support/receiver.ts";
import { start } from "../support/run.ts";
import { eventually, Shop } from "../support/shop.ts";

vi.setConfig({ maxConcurrency: 10 });
beforeAll(buildFixture);

const MINUTE = 60_000;
const SMALL = { app: { replicas: 1, volumes: {} } };
const EVERY_MINUTE = "* * * * *";

/** One deploy or removal at a time: deploys would starve health checks, and the engine runs one prune at once. */
let deploying = Promise.resolve();
function inTurn(deploy) {
  deploying = deploying.catch(() => {}).then(deploy);
  return deploying;
}

async function watched({ expect, onTestFinished }, id, port, { env, ...changes } = {}) {
  const receiver = await startReceiver(OUTSIDE);
  const shop = new Shop(id, port, {
    ...SMALL,
    alerts: ALERTS,
    ...changes,
    env: { ...receiver.secrets, ...env },
  });
  onTestFinished(() => inTurn(() => shop.remove()).then(receiver.stop), 5 * MINUTE);
  await inTurn(() => shop.deploy());
  const visit = (path, options) => send(`http://app.test:${port}${path}`, { to: HOST, ...options });

  /** Waits until just these messages have come since the last call, and returns them. */
  async function told(expected, withinMs) {
    const began = Date.now();
    await eventually(
      () => expect(receiver.messages.length).toBeGreaterThanOrEqual(expected.length),
      withinMs,
    ).catch(() => {});
    expect(receiver.summary().sort(), JSON.stringify(receiver.messages)).toEqual(expected.toSorted());
    const messages = receiver.messages.splice(0);
    for (const { at, text } of messages) console.log(`After ${Math.round((at - began) / 1000)} s: ${text}`);
    expect(JSON.stringify(messages)).not.toContain(TOKEN);
    return messages;
  }

  /** `cause` may return what `cure` needs. `meanwhile` gets the messages. */
  async function suffer(problems, cause, cure, meanwhile) {
    const made = await cause();
    const messages = await told(
      problems.map((each) => `firing ${each}`),
      3 * MINUTE,
    );
    await meanwhile?.(messages);
    await cure(made);
    await told(
      problems.map((each) => `resolved ${each}`),
      6 * MINUTE,
    );
  }
  const container = async (role, part = "") =>
    (await shop.containers(role)).find(({ Name }) => Name.includes(part)).Id;
  return { shop, receiver, visit, told, suffer, container };
}

/** The mark of a deploy's planned work outlasts the deploy. */
const afterPlannedWork = () => sleep(45_000);

test.concurrent("Postgres down is one message, though the site and a backup fail with it; then Traefik", async (context) => {
  const { expect } = context;
  const backups = { image: IMAGES.restic, cron: EVERY_MINUTE };
  const { shop, receiver, visit, suffer } = await watched(context, "stores", 8501, { backups });
  await afterPlannedWork();
  const load = steadyLoad({ rows: { everyMs: 200, send: () => visit("/log-in") } });
  await suffer(
    ["down:postgres"],
    () => docker("stop", `${shop.name}-postgres`),
    async () => {
      await docker("start", `${shop.name}-postgres`);
      await eventually(() => shop.must("backup", "--to-repository"));
    },
    async ([{ text }]) => {
      expect(text).toMatch(
        /^PROBLEM in stores \(http.*since .* UTC\nPostgres does not answer: .*\nRun: firsthop logs stores postgres$/,
      );
      const beats = receiver.heartbeats.length;
      await sleep(70_000);
      expect(receiver.heartbeats).toHaveLength(beats);
      const metrics = await docker(
        "exec",
        `${shop.name}-agent`,
        "wget",
        "-qO-",
        "http://127.0.0.1:9464/metrics",
      );
      expect(metrics.match(/^firsthop_problems.* [^0]$/gm)).toEqual(['firsthop_problems{check="down"} 1']);
    },
  ).finally(load.stop);
  await suffer(
    ["down:edge"],
    () => docker("pause", `${shop.name}-edge`),
    () => docker("unpause", `${shop.name}-edge`),
  );
});

test.concurrent("a worker and an accessory that are down, one that keeps restarting, and a schedule that fails", async (context) => {
  const failIf = (file, code) => [
    "node",
    "-e",
    code.replace("BAD", `require("fs").existsSync("/data/${file}")`),
  ];
  const { shop, suffer, container } = await watched(context, "parts", 8502, {
    app: { replicas: 1 },
    workers: {
      mail: { command: WORK },
      shaky: { command: failIf("crash", "setInterval(() => BAD && process.exit(1), 25000)") },
    },
    accessories: {
      search: {
        image: IMAGES.busybox,
        command: ["httpd", "-f", "-p", "7700"],
        port: 7700,
        stopTimeout: "1s",
      },
    },
    schedules: { digest: { cron: EVERY_MINUTE, command: failIf("crash", "process.exit(BAD ? 3 : 0)") } },
  });
  await afterPlannedWork();
  const stopped = [await container("worker", "mail"), await container("accessory")];
  await suffer(
    ["down:worker-mail", "down:worker-shaky", "down:accessory-search", "schedule:digest"],
    () => Promise.all([docker("stop", ...stopped), shop.inVolume("touch crash")]),
    () => Promise.all([docker("start", ...stopped), shop.inVolume("rm crash")]),
    async () => {
      const { problems } = await shop.report("status");
      context
        .expect(problems.join("\n"))
        .toMatch(/worker-mail-\w+ is exited.*worker-shaky keeps restarting.*failed with exit code 3/s);
    },
  );
});

test.concurrent("5xx that come and go are one message; then a broken home page, with no visitor", async (context) => {
  const { shop, visit, suffer } = await watched(context, "errors", 8503, { postgres: false });
  await afterPlannedWork();
  const began = Date.now();
  const isBadSpell = () => (Date.now() - began) % 70_000 < 35_000;
  const send = (count) => visit(isBadSpell() && count % 5 === 0 ? "/fails" : "/page");
  await suffer(
    ["errors"],
    () => steadyLoad({ page: { everyMs: 100, send } }),
    (load) => load.stop(),
    async () => {
      await eventually(async () =>
        context
          .expect((await shop.firsthop("status")).output)
          .toMatch(/The site is failing: \d+ of \d+ requests got 5xx/),
      );
      await sleep(2 * MINUTE);
    },
  );
  await suffer(
    ["site"],
    () => visit("/toggle-home"),
    () => visit("/toggle-home"),
  );
});

test.concurrent("a site that is down, told later to a receiver that was down, across a restart of the agent; then Valkey", async (context) => {
  const { shop, receiver, told, suffer, container } = await watched(context, "site", 8504, {
    postgres: false,
  });
  await afterPlannedWork();
  const replica = await container("app");
  receiver.status = 503;
  await docker("stop", replica);
  await eventually(
    async () =>
      context.expect((await shop.firsthop("status")).output).toContain("webhook is failing: it answered 503"),
    3 * MINUTE,
  );
  await docker("restart", `${shop.name}-agent`);
  receiver.status = 200;
  await told(["firing site"], MINUTE);
  await docker("start", replica);
  await told(["resolved site"], 6 * MINUTE);
  await suffer(
    ["down:valkey"],
    () => docker("stop", `${shop.name}-valkey`),
    () => docker("start", `${shop.name}-valkey`),
  );
});

test.concurrent("memory, a nearly full Valkey and a sign-in attack; then a flood", async (context) => {
  const { shop, visit, suffer, container } = await watched(context, "limits", 8505, {
    app: { replicas: 1, memoryMb: 512 },
    postgres: false,
    valkey: { image: IMAGES.valkey, maxMemoryMb: 32 },
    flood: { perSecond: 5 },
  });
  const from = newClient();
  const guess = () =>
    visit("/api/auth/sign-in/email", { from, json: { email: "ann@example.com", password: "guess" } });
  await suffer(
    ["memory:app", "valkey:memory", "sign-in-attack"],
    async () => {
      const { memoryBytes } = (await shop.report("status")).containers.find(({ role }) => role === "app");
      await visit(`/hoard?mb=${Math.round(0.94 * 512 - memoryBytes / 2 ** 20)}`);
      await shop.valkey("setrange", "big", String(28 * 2 ** 20 - 100), "x");
      return steadyLoad({ guess: { everyMs: 1000, send: guess } });
    },
    async (load) => {
      await Promise.all([load.stop(), shop.valkey("del", "big")]);
      await docker("restart", await container("app"));
    },
  );
  await suffer(
    ["flood"],
    () => steadyLoad({ page: { everyMs: 2, send: () => visit("/page", { from }) } }),
    (load) => load.stop(),
  );
});

test.concurrent("a certificate near its end; then a backup that fails", async (context) => {
  const pair = async (days) => {
    const { key, certificate } = await selfSignedFor(days, "DNS:app.test");
    return { TF_VAR_TLS_KEY: key, TF_VAR_TLS_CERTIFICATE: certificate };
  };
  const { shop, told, suffer } = await watched(context, "tls", 8506, {
    postgres: false,
    tls: { certificate: "own" },
    ports: { https: 8516 },
    backups: { image: IMAGES.restic, cron: EVERY_MINUTE },
    env: await pair(90),
  });
  const renew = async (days) => {
    Object.assign(shop.project.env, await pair(days));
    await inTurn(() => shop.deploy());
  };
  await renew(5);
  await afterPlannedWork();
  await told(["firing certificate"], 3 * MINUTE);
  await renew(90);
  await told(["resolved certificate"], 6 * MINUTE);
  await suffer(
    ["backup"],
    () => shop.valkey("acl", "setuser", "backup", "-sync"),
    () => shop.valkey("acl", "setuser", "backup", "+sync"),
    ([{ text }]) => context.expect(text).toContain("The last backup failed. Valkey could not be read"),
  );
});

test.concurrent("a backup that is missed, at a guest whose site then goes down", async (context) => {
  const owner = await watched(context, "owner", 8507, {
    app: false,
    domain: undefined,
    valkey: false,
    postgres: false,
  });
  const { shop, suffer, told, container } = await watched(context, "guest", 8507, {
    edge: { join: "firsthop-owner" },
    postgres: false,
    backups: { image: IMAGES.restic, cron: EVERY_MINUTE },
  });
  // The agent waits for as long as this pipe is held, as it does for a migration.
  await docker(
    "exec",
    "-d",
    `${shop.name}-agent`,
    "sh",
    "-c",
    "exec 9<>/state/hold; while [ ! -e /tmp/go ]; do sleep 1; done",
  );
  await eventually(
    async () => context.expect((await shop.report("status")).backups.isOverdue).toBe(true),
    4 * MINUTE,
  );
  await told(["firing backup"], 3 * MINUTE);
  await docker("exec", `${shop.name}-agent`, "touch", "/tmp/go");
  await told(["resolved backup"], 6 * MINUTE);
  const replica = await container("app");
  await suffer(
    ["site"],
    () => docker("stop", replica),
    () => docker("start", replica),
  );
  await owner.told([], 0);
});

test.concurrent("ten releases under load, restarts of the stores and maintenance raise nothing; a failed deploy and a rollback are posted", async (context) => {
  const { expect } = context;
  const app = { replicas: 2, volumes: {}, migrate: MIGRATE };
  const { shop, receiver, visit, told } = await watched(context, "calm", 8508, {
    app,
    workers: { mail: { command: WORK } },
  });
  const load = steadyLoad({ page: { everyMs: 50, send: () => visit("/record?ms=20") } });
  for (let release = 1; release <= 10; release++)
    await inTurn(() => shop.deploy({ app: { env: { RELEASE: String(release) } } }));
  expect(failures(load.answers)).toEqual([]);
  for (const maxConnections of [90, 80, 100])
    await inTurn(() => shop.deploy({ postgres: { image: IMAGES.postgres, maxConnections } }));
  await shop.must("maintenance", "on");
  await docker("stop", `${shop.name}-postgres`);
  await sleep(3 * MINUTE);
  await docker("start", `${shop.name}-postgres`);
  await shop.must("maintenance", "off");
  await sleep(90_000);
  await load.stop();
  await told([], 0);
  const gaps = receiver.heartbeats.slice(1).map((at, index) => at - receiver.heartbeats[index]);
  expect([gaps.length > 5, Math.max(...gaps) < 2 * MINUTE]).toEqual([true, true]);

  const source = await docker("create", (await shop.containers("app"))[0].Image);
  await docker("commit", source, "team/calm:2.0.0").finally(() => docker("rm", source));
  await inTurn(() => shop.deploy({ app: { image: "team/calm:2.0.0" } }));
  succeeded(await shop.project.startShipping("rollback", "calm").done);
  expect((await told(["event"], MINUTE))[0].text).toContain("It was rolled back to");
  // The first fails in a step, and the second in Terraform itself.
  for (const broken of [{ env: { BEHAVIOUR: "crash" } }, { image: "team/absent:1.0.0" }]) {
    expect((await shop.describe({ app: broken }).tryDeploy("calm")).code).toBe(1);
    expect((await told(["event"], MINUTE))[0].text).toContain("A deploy failed.");
  }
  await shop.describe().deploy("calm");
  await told([], 0);
});

test.concurrent("a real ntfy receives the test message", async (context) => {
  const { expect, onTestFinished } = context;
  const ntfy = start("ntfy", ["serve", "--listen-http", `${OUTSIDE}:8590`, "--web-root", "disable"]);
  onTestFinished(() => void ntfy.child.kill());
  await eventually(async () => expect(await isOpen(OUTSIDE, 8590)).toBe(true));
  const topic = `http://${OUTSIDE}:8590/${TOKEN}`;
  const { shop } = await watched(context, "ntfy", 8509, {
    postgres: false,
    alerts: { webhookSecret: "ALERT_URL", format: "ntfy" },
    env: { TF_VAR_ALERT_URL: `${topic}\n` },
  });
  expect(await shop.must("alerts", "test")).toBe("The webhook took a test message.\n");
  expect(JSON.parse((await send(`${topic}/json?poll=1`)).text)).toMatchObject({
    title: "firsthop: ntfy",
    message: expect.stringContaining("This is a test."),
  });
});
