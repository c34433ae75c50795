import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { LEASE_MS } from "../../middleware/store/meter.ts";
import { ENV, valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const budgets = { tokens: { limit: 2000, window: "1h" }, exports: { concurrent: 5 } };

function startSpender(runtime = process.execPath) {
  const RATE_LIMITS = JSON.stringify({ version: 1, budgets });
  const child = spawn(runtime, [fileURLToPath(new URL("fixtures/spender.ts", import.meta.url))], {
    env: { PATH: process.env.PATH, DO_NOT_TRACK: "1", ...ENV, VALKEY_URL: valkey.url, RATE_LIMITS },
    stdio: ["pipe", "pipe", "ignore"],
  });
  onTestFinished(() => void child.kill());
  const ask = async (line) => {
    child.stdin.write(`${line}\n`);
    return Number(await once(child.stdout, "data"));
  };
  return { child, ask };
}

test("racing Node and Bun processes get exactly the budget, and exactly the slots", async () => {
  const spenders = [startSpender(), startSpender(), startSpender("bun")];
  const total = async (line) =>
    (await Promise.all(spenders.map(({ ask }) => ask(line)))).reduce((sum, got) => sum + got);
  expect(await total("acquire exports 50")).toBe(5);
  expect((await total("reserve tokens 100")) + (await total("take tokens 500"))).toBe(2000);
});

test("a killed process's slots return, and a living one's outlast their lease", {
  timeout: 60_000,
}, async () => {
  const [living, doomed, next] = [startSpender(), startSpender(), startSpender()];
  expect([await living.ask("acquire exports 2"), await doomed.ask("acquire exports 9")]).toEqual([2, 3]);
  doomed.child.kill("SIGKILL");
  expect(await next.ask("acquire exports 9")).toBe(0);
  await sleep(LEASE_MS + 1000);
  expect(await next.ask("acquire exports 9")).toBe(3);
});
