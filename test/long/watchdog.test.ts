/** Six replicas go wrong in six ways at once, so that one minute of waiting serves every test. */
import { setTimeout as sleep } from "node:timers/promises";
import Docker from "dockerode";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { waitUntilHealthy } from "../../cli/host/engine/health.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send, tally } from "../support/http.ts";
import { containers, docker, HOST, newClient, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-watched";
const PORT = 8195;
const KINDS = ["stopped", "blocked", "failing", "waiting", "starting", "sound"];
const project = new Project(SECRETS);
const ids = {};
const waits = {};

const describe = () =>
  project.describe({
    watched: fixtureEnvironment(PORT, {
      postgres: false,
      app: {
        replicas: KINDS.length,
        startTimeout: "5m",
        memoryMb: 160,
        readOnly: false,
      },
    }),
  });
const patiently = (check) => vi.waitFor(check, { timeout: 120_000, interval: 1000 });
const inspect = async (kind) => JSON.parse(await docker("inspect", ids[kind]))[0];
const inside = (kind, script) => docker("exec", ids[kind], "sh", "-c", script);
const ask = (kind, path) => inside(kind, `wget -qO- 'http://127.0.0.1:3000${path}'`);
const inEdge = (script) => docker("exec", `${NAME}-edge`, "sh", "-c", script);
const restarted = (kind, times) =>
  patiently(async () =>
    expect(await inspect(kind)).toMatchObject({ RestartCount: times, State: { Status: "running" } }),
  );

const step = story();

beforeAll(async () => {
  await Promise.all([buildFixture(), wipe(NAME)]);
  await describe().init("watched");
  await project.apply("watched");
  for (const [index, { Id }] of (await containers(NAME, "app")).entries()) ids[KINDS[index]] = Id;

  // Those that must be left alone go first, so that they have been wrong the longest.
  await inside("starting", "touch /home/node/hold-start");
  await ask("starting", "/exit");
  await ask("failing", "/toggle-health");
  await ask("waiting", "/delay-health?ms=3600000");
  await restarted("starting", 1);
  await sleep(10_000);
  await ask("blocked", "/block");
  await inside("stopped", "kill -STOP $(pidof node)");
  // As a deploy that only changes the routes does.
  for (const kind of ["stopped", "starting"]) {
    waits[kind] = waitUntilHealthy(new Docker().getContainer(ids[kind]), 300_000).then(
      () => "healthy",
      (error) => error.message,
    );
  }
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

step("a route reload sends nothing to a silent replica", async () => {
  // The queue of a Node server holds 512 connections. Traefik's own checks would need half an hour to fill it.
  for (const kind of ["stopped", "blocked"]) {
    await patiently(async () => expect(await inside(kind, "netstat -ltn")).toMatch(/^tcp +512 .*:3000 /m));
  }
  await inEdge(`cd /routes; for file in *.yml; do sed -i 's/"attempts":5/"attempts":6/' "$file"; done`);
  await vi.waitFor(
    async () =>
      expect(await inEdge("wget -qO- http://127.0.0.1:8082/api/http/middlewares/retry@file")).toContain(
        '"attempts":6',
      ),
    { timeout: 30_000 },
  );
  const visit = () => send(`http://app.test:${PORT}/page`, { to: HOST, from: newClient(), body: "note" });
  const answers = await Promise.all(Array.from({ length: 12 }, () => visit().catch((error) => error)));
  expect(tally(answers.map(({ status, name }) => status ?? name))).toEqual({ 200: 12 });
});

step("a stopped replica and a blocked one are restarted", async () => {
  for (const kind of ["stopped", "blocked"]) await restarted(kind, 1);
  for (const kind of ["stopped", "blocked"]) await patiently(() => ask(kind, "/healthz"));
});

step(
  "one that answers 5xx, one whose health path alone hangs, and one slow to start are left alone",
  async () => {
    const left = await Promise.all(["failing", "waiting", "starting", "sound"].map(inspect));
    expect(left.map(({ RestartCount, State }) => [RestartCount, State.Health.Log.at(-1).Output])).toEqual([
      [0, expect.stringMatching(/^server returned error: HTTP\/1.1 503/)],
      [0, expect.stringContaining("exceeded timeout")],
      [1, expect.stringContaining("Connection refused")],
      [0, expect.any(String)],
    ]);
  },
);

step("a deploy's wait outlasts a restart by the watchdog, and a slow start", async () => {
  await inside("starting", "rm /home/node/hold-start");
  expect(await waits.stopped).toBe("healthy");
  expect(await waits.starting).toBe("healthy");
});

step("status says why each was restarted", async () => {
  await ask("sound", "/leak");
  await restarted("sound", 1);
  const { stdout } = await project.run("firsthop", ["status", "watched"]);
  const reasons = {
    stopped: "answered nothing for a minute",
    blocked: "answered nothing for a minute",
    // By now the engine has dropped this one's events.
    starting: "crashed with exit code 1",
    sound: "ran out of memory",
  };
  for (const [kind, reason] of Object.entries(reasons)) {
    expect(stdout).toMatch(new RegExp(`^${(await inspect(kind)).Name.slice(1)} last ended .*${reason}`, "m"));
  }
});
