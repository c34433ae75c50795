/** Ten minutes of mixed traffic. Run it with `lab/test --project long soak`. */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { ExampleStack, PASSWORD, unusedClient } from "../faults/stack.ts";
import { tally } from "../support/http.ts";
import { docker } from "../support/lab.ts";
import { steadyLoad } from "../support/load.ts";

const MINUTES = 10;
const SAMPLES_A_MINUTE = 6;
/** Heaps find their size, and the first counters expire, before this minute. */
const SETTLED = 4;

const stack = new ExampleStack("soak", 8710, {
  limits: { writeUser: { limit: 100_000, window: "60s" } },
});
afterAll(() => stack.remove());

/** The private memory of a container's processes. The page cache grows with the data, and is left out. */
async function megabytes({ Id }) {
  const pids = (await docker("top", Id, "-o", "pid")).match(/\d+/g);
  const kilobytes = pids.map((pid) => {
    try {
      return Number(/^RssAnon:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
    } catch {
      // A health check that has ended since.
      return 0;
    }
  });
  return kilobytes.reduce((sum, each) => sum + each) / 1024;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

test("memory stays flat", async () => {
  await stack.deploy();
  const headers = await stack.enter("sign-up", "soak@example.com");
  const all = await stack.containers();
  const guess = (count) => ({ email: `nobody${count}@example.com`, password: PASSWORD });
  const load = steadyLoad({
    page: { everyMs: 500, send: () => stack.visit("/sign-in", unusedClient()) },
    stranger: { everyMs: 30, send: () => stack.visit("/api/whoami", unusedClient()) },
    abuser: { everyMs: 50, send: () => stack.visit("/api/whoami", { from: "203.0.113.251" }) },
    read: { everyMs: 250, send: () => stack.visit("/api/notes", { headers }) },
    write: { everyMs: 250, send: () => stack.visit("/api/notes", { headers, json: { text: "Two words" } }) },
    guess: {
      everyMs: 5000,
      send: (count) => stack.visit("/api/auth/sign-in/email", { ...unusedClient(), json: guess(count) }),
    },
  });

  const samples = [];
  const started = performance.now();
  while (samples.length < MINUTES * SAMPLES_A_MINUTE) {
    await sleep(started + ((samples.length + 1) * 60_000) / SAMPLES_A_MINUTE - performance.now());
    samples.push(await Promise.all(all.map(megabytes)));
  }
  const answers = tally((await load.stop()).map(({ kind, status }) => `${kind} ${status}`));

  const during = (index, from, to) =>
    median(samples.slice(from * SAMPLES_A_MINUTE, to * SAMPLES_A_MINUTE).map((sample) => sample[index]));
  console.log(answers);
  for (const [index, { Name }] of all.entries()) {
    const minutes = Array.from({ length: MINUTES }, (_, minute) => during(index, minute, minute + 1));
    const [settled, last] = [during(index, SETTLED, SETTLED + 2), during(index, MINUTES - 2, MINUTES)];
    console.log(
      `${Name}: ${settled.toFixed(1)} MB, then ${last.toFixed(1)}. By minute: ${minutes.map(Math.round)}`,
    );
    expect.soft(settled, Name).toBeGreaterThan(1);
    expect.soft(last, Name).toBeLessThan(settled * 1.1 + 2);
  }
  expect(Object.keys(answers).sort()).toEqual([
    "abuser 200",
    "abuser 429",
    "guess 401",
    "page 200",
    "read 200",
    "stranger 200",
    "write 201",
  ]);
  expect((await stack.containers()).map(({ RestartCount }) => RestartCount)).toEqual(all.map(() => 0));
});
