import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { atOnce, count, ENV, inTurn, valkeyForFile } from "./harness.ts";
import { expectFullForm } from "./over-http.ts";

const valkey = valkeyForFile();

async function startApp(runtime, env) {
  const script = fileURLToPath(new URL("fixtures/server.ts", import.meta.url));
  const child = spawn(runtime, [script], {
    env: { PATH: process.env.PATH, DO_NOT_TRACK: "1", ...ENV, VALKEY_URL: valkey.url, ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill());
  await once(child, "spawn");
  const [port] = await once(child.stdout, "data");
  return `http://127.0.0.1:${Number(port)}`;
}

async function write(origin) {
  const response = await fetch(`${origin}/x`, { method: "POST", headers: { "x-real-ip": "203.0.113.1" } });
  await response.arrayBuffer();
  return response.status;
}

test.each([
  ["two Node processes", "node"],
  ["a Node and a Bun process", "bun"],
])("1,000 concurrent requests through %s admit exactly the limit", async (_, second) => {
  const origins = await Promise.all([startApp(process.execPath), startApp(second)]);
  const statuses = await atOnce(1000, (n) => write(origins[n % 2]));
  expect([count(statuses, 200), count(statuses, 429)]).toEqual([100, 900]);
});

test("Bun runs the full form", async () => {
  await expectFullForm(await startApp("bun"));
});

test("Bun carries on by socket address when Valkey stops", async () => {
  const RATE_LIMITS = JSON.stringify({ version: 1, writeIp: { limit: 3, window: "1h" } });
  const origin = await startApp("bun", { CLIENT_IP_HEADER: "", RATE_LIMITS });
  await write(origin);
  expect(await valkey.admin.keys("*:127.0.0.1")).toHaveLength(1);
  await valkey.stop();
  expect(await inTurn(3, () => write(origin))).toEqual([200, 200, 429]);
});
