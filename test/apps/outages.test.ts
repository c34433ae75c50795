import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { encodeRateLimits } from "../../middleware/env.ts";
import { newAddress, newEmail, statuses, times, Visitor } from "../auth/visitor.ts";
import { startExample } from "./example.ts";

const GUARANTEE_MS = 2_000;
const PATIENCE = { timeout: 20_000 };
const RATE_LIMITS = encodeRateLimits({
  writeIp: { limit: 5, window: "10m" },
  credentialIp: { limit: 3, window: "10m" },
});

const example = await startExample();
afterAll(() => example.close());
const { valkey } = example;
const lines = [await valkey.proxy(), await valkey.proxy()];
const worker = example.startWorker();

const outages = {
  stopped: { begin: () => valkey.stop(), end: () => valkey.start() },
  frozen: { begin: valkey.freeze, end: valkey.thaw },
  full: { begin: valkey.fill, end: valkey.unfill, hits: [] },
  "cut off from both processes": {
    begin: () => lines.map((line) => line.cut()),
    end: () => lines.map((line) => line.restore()),
  },
  "cut off from the process that signs out": { begin: lines[0].cut, end: lines[0].restore, hits: [0] },
  "cut off from the other process": { begin: lines[1].cut, end: lines[1].restore, hits: [1] },
};

async function startReplica(index, serverErrors) {
  const app = await example.startApp({ VALKEY_URL: lines[index].url, RATE_LIMITS });
  onTestFinished(() => app.stop());
  const { fetch } = app;
  app.fetch = async (request) => {
    const response = await fetch(request);
    if (response.status >= 500) serverErrors.push(`${response.status} ${request.url}`);
    return response;
  };
  return app;
}

const isOnValkey = ({ log }) => log.lastIndexOf("[store-up]") >= log.lastIndexOf("[store-down]");
const userOn = async (app, visitor) => (await (await visitor.copy(app).send("/api/whoami")).json()).user;
const whoami = (app, ip) => new Visitor(app, { ip }).send("/api/whoami");
const copies = () => valkey.admin.keys("better-auth:*");

test.each(Object.keys(outages))("Valkey %s: no 5xx, limits stay on, and a sign-out holds", async (name) => {
  const { begin, end, hits = [0, 1] } = outages[name];
  onTestFinished(end);
  const serverErrors = [];
  const apps = await Promise.all([0, 1].map((index) => startReplica(index, serverErrors)));

  const staying = await new Visitor(apps[0]).signUp();
  const earlier = await copies();
  const leaving = await new Visitor(apps[0]).signUp();
  const thief = leaving.copy();
  for (const app of apps) expect(await userOn(app, thief)).toMatchObject({ id: leaving.id });
  const [copy] = (await copies()).filter((key) => !earlier.includes(key));
  const regulars = [newAddress(), newAddress()];
  for (const [index, app] of apps.entries()) await statuses(2, () => whoami(app, regulars[index]));

  await begin();

  for (const [index, app] of apps.entries()) {
    expect(await userOn(app, staying)).toMatchObject({ id: staying.id });
    const device = new Visitor(app);
    expect((await device.signIn(staying.email)).status).toBe(200);
    expect((await device.post("/api/notes", { text: "written in an outage" })).status).toBe(201);
    expect(await userOn(apps[1 - index], device)).toMatchObject({ id: staying.id });

    expect(await statuses(5, () => whoami(app, regulars[index]))).toEqual([200, 200, 200, 429, 429]);
    const guesser = new Visitor(app, { ip: newAddress() });
    expect(await statuses(4, () => guesser.signIn(newEmail()))).toEqual([401, 401, 401, 429]);
  }
  for (const index of hits) expect(isOnValkey(apps[index])).toBe(false);
  if (hits.length === 0) for (const { log } of apps) expect(log).not.toContain("OOM");

  expect((await leaving.signOut()).status).toBe(200);
  await sleep(GUARANTEE_MS);
  for (const app of apps) expect(await userOn(app, thief)).toBeNull();

  await end();
  await vi.waitFor(() => expect(apps.map(isOnValkey)).toEqual([true, true]), PATIENCE);
  // Where the sign-out could not reach Valkey, the revoked session is still in it.
  expect(await valkey.admin.exists(copy)).toBe(hits.includes(0) ? 1 : 0);
  for (const app of apps) expect(await userOn(app, thief)).toBeNull();

  const ip = newAddress();
  expect(await statuses(6, (index) => whoami(apps[index % 2], ip))).toEqual([...times(5, 200), 429]);

  await vi.waitFor(
    async () => {
      const { notes } = await (await staying.send("/api/notes")).json();
      expect(notes, `The worker's log:\n${worker.log}`).toMatchObject([{ words: 4 }, { words: 4 }]);
    },
    { ...PATIENCE, interval: 250 },
  );

  await Promise.all(apps.map((app) => app.stop("SIGKILL")));
  await valkey.restart();
  const restarted = await startReplica(1, serverErrors);
  expect(await userOn(restarted, thief)).toBeNull();
  expect(await userOn(restarted, staying)).toMatchObject({ id: staying.id });
  expect(serverErrors).toEqual([]);
});
