import { once } from "node:events";
import { Redis } from "ioredis";
import { expect, onTestFinished, test, vi } from "vitest";
import { valkeyOptions } from "../../middleware/index.ts";
import { startSentinels } from "../support/sentinel.ts";
import { count, inTurn, nthIp, setUp } from "./harness.ts";

const limits = { writeIp: { limit: 5, window: "10m" } };

const failures = {
  "is killed, with a sentinel": ({ primary, sentinels }) =>
    [primary, sentinels[0]].map(({ child }) => child.kill("SIGKILL")),
  freezes: ({ primary }) => primary.child.kill("SIGSTOP"),
  "is replaced while it is well": ({ sentinels }) =>
    vi.waitFor(() => sentinels[0].admin.call("SENTINEL", "FAILOVER", "main"), 15_000),
};

test.for(Object.entries(failures))("the limiter follows a failover when the primary %s", async ([, fail]) => {
  const group = await startSentinels();
  onTestFinished(group.close);
  const open = () => setUp({ env: { VALKEY_URL: group.url }, limits, clock: undefined, timeout: "400ms" });
  const [first, second] = [await open(), await open()];
  expect(await inTurn(3, () => first.status("/x"))).toEqual([200, 200, 200]);
  await group.caughtUp();

  await fail(group);
  let clients = 0;
  for (const { status } of [first, second]) {
    await vi.waitFor(
      async () => {
        const ip = nthIp(++clients);
        expect(await status("/x", { ip })).toBe(200);
        expect(await group.replica.admin.role()).toContain("master");
        expect(await group.replica.admin.keys(`*${ip}`)).toHaveLength(1);
      },
      { timeout: 30_000, interval: 100 },
    );
  }

  // The second process never saw the first three, so they came through the replica.
  expect(await inTurn(3, () => second.status("/x"))).toEqual([200, 200, 429]);
  const shared = await inTurn(12, (turn) => [first, second][turn % 2].status("/x", { ip: "203.0.113.2" }));
  expect(count(shared, 200)).toBe(5);
});

test("a failover that is announced during a reconnect does not end the connection", async () => {
  const { url, primary, replica, sentinels, close } = await startSentinels();
  onTestFinished(close);
  const client = new Redis({ ...valkeyOptions({ VALKEY_URL: url }), sentinelCommandTimeout: 60_000 });
  onTestFinished(() => client.disconnect());
  await once(
    client.on("error", () => {}),
    "ready",
  );
  const [asked, leader] = sentinels;
  await vi.waitFor(async () => expect(await leader.admin.client("LIST")).toContain("cmd=subscribe"), 5000);

  asked.child.kill("SIGSTOP");
  await primary.admin.client("KILL", "USER", "app");
  await vi.waitFor(() => leader.admin.call("SENTINEL", "FAILOVER", "main"), 15_000);
  await vi.waitFor(() => expect(leader.output()).toContain("+switch-master"), 30_000);
  asked.child.kill("SIGCONT");
  await vi.waitFor(
    async () => {
      await client.set("followed", "yes");
      expect(await replica.admin.get("followed")).toBe("yes");
    },
    { timeout: 30_000, interval: 100 },
  );
});

test.for([
  ["valkey://cache", { host: "cache", port: 6379, db: 0 }],
  ["redis://:p%40ss@[::1]:7000/2?family=6", { host: "::1", port: 7000, db: 2, password: "p@ss", family: 6 }],
  [
    ' "REDISS://app:p@ss@cache.test/"\r',
    { username: "app", password: "p@ss", tls: { servername: "cache.test" } },
  ],
  [
    "valkeys+sentinel://a, b:5000/my%20primary/1",
    {
      name: "my primary",
      db: 1,
      sentinelTLS: {},
      sentinels: [
        { host: "a", port: 26379 },
        { host: "b", port: 5000 },
      ],
    },
  ],
])("%j is read", ([VALKEY_URL, expected]) => {
  expect(valkeyOptions({ VALKEY_URL })).toMatchObject(expected);
});
