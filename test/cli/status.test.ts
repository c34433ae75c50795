import { describe, expect, test } from "vitest";
import { judgeExit } from "../../cli/host/engine/last-exit.ts";
import { readSubject } from "../../cli/inspect/limits/subject.ts";
import { judgeStatus } from "../../cli/inspect/status/judge.ts";
import { WATCHDOG_NOTICE } from "../../stacks/components/watchdog.ts";
import { Recording } from "../support/recorded.ts";

const set = Object.assign;
const app =
  (changes) =>
  ({ containers }) =>
    set(
      containers.find(({ role }) => role === "app"),
      changes,
    );
const aof =
  (changes) =>
  ({ valkey }) =>
    set(valkey.aof, changes);
const filled =
  (usedBytes) =>
  ({ valkey }) =>
    set(valkey, { usedBytes, maxBytes: 100 });
const certificate =
  (daysLeft) =>
  ({ certificates }) =>
    set(certificates[0], { expires: "2030-01-02T00:00:00Z", daysLeft, reason: "why" });
const lose = (group) => (observed) =>
  set(observed, { containers: observed.containers.filter((each) => each.group !== group) });

describe.each(["host", "swarm"])("status on a %s", (runtime) => {
  function problems(...changes) {
    const { deployed, observed } = new Recording(runtime);
    for (const change of changes) change(observed);
    return judgeStatus(deployed.environment, observed).problems;
  }

  test("finds nothing in what was deployed, just short of each threshold, or in an app with no limiter", () => {
    expect(problems()).toEqual([]);
    expect(problems(filled(89), certificate(14), app({ limiter: "no answer", health: "starting" }))).toEqual(
      [],
    );
  });

  test.each([
    ...["edge", "app", "worker-jobs", "valkey", "postgres"].map((group) => [
      `${group} has 0 of the 1`,
      lose(group),
    ]),
    ["is unhealthy", app({ health: "unhealthy" })],
    ["is restarting", app({ state: "restarting" })],
    ["has crashed", app({ health: "starting", restarts: 3 })],
    ["(why) is on its fallback limiter", app({ limiter: "fallback", limiterReason: "why" })],
    ["does not answer", (observed) => set(observed, { valkey: null })],
    ["is nearly full", filled(90)],
    ["is full", filled(100)],
    ["still loading", ({ valkey }) => set(valkey, { loading: true, aof: { enabled: false } })],
    ["AOF is off", aof({ enabled: false })],
    ["AOF write failed", aof({ lastWriteOk: false })],
    ["AOF rewrite failed", aof({ lastRewriteOk: false })],
    ["expires on 2030-01-02", certificate(13)],
    ["expired on", certificate(-1)],
    ["has no certificate: why", certificate(null)],
    ["A node is down", (observed) => observed.nodeFaults.push("A node is down.")],
  ])("reports: %s", (expected, change) => {
    expect(problems(change)).toEqual([expect.stringContaining(expected)]);
  });
});

const oom = { Action: "oom", Actor: { Attributes: {} } };
const die = (exitCode) => ({ Action: "die", Actor: { Attributes: { exitCode } } });
const exited = (code) => `[INFO  tini (1)] Main child exited normally (with status '${code}')\n`;
const killed = "[INFO  tini (1)] Main child exited with signal (with signal 'Killed')\n";
const heapFull = "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory\n";

test.each([
  ["nothing", {}, { cause: "unknown" }],
  [
    "the watchdog's notice",
    { log: `${WATCHDOG_NOTICE}\n${killed}`, events: [die("137")] },
    { cause: "watchdog" },
  ],
  ["events", { events: [die("3")] }, { cause: "exit", exitCode: 3 }],
  ["events of memory", { events: [oom, die("137")] }, { cause: "memory" }],
  ["events of memory, reversed", { events: [die("137"), oom] }, { cause: "memory" }],
  ["an earlier run's events", { events: [oom, die("137"), die("1")] }, { cause: "exit", exitCode: 1 }],
  ["the flag that older engines keep", { state: { OOMKilled: true } }, { cause: "memory" }],
  [
    "a child's lack of memory",
    { state: { OOMKilled: true }, log: exited(1) },
    { cause: "exit", exitCode: 1 },
  ],
  ["Node's last words", { log: heapFull }, { cause: "memory" }],
  ["init's last words", { log: exited(2) + exited(0) }, { cause: "exit", exitCode: 0 }],
  ["a bare SIGKILL", { log: killed }, { cause: "killed", exitCode: 137 }],
  ["a restart in progress", { state: { Status: "restarting", ExitCode: 4 } }, { cause: "exit", exitCode: 4 }],
])("why a container ended, from %s", (_name, traces, expected) => {
  const state = { Status: "running", ExitCode: 0, OOMKilled: false, FinishedAt: "then", ...traces.state };
  expect(judgeExit({ log: "", events: [], ...traces, state })).toEqual({ at: "then", ...expected });
});

test.each([
  [{}, "needs a client"],
  [{ ip: "10.0.0.1", user: "u" }, "two clients"],
  [{ ip: "10.0.0.0/8" }, "is not one address"],
  [{ email: " " }, "has 0 characters"],
])("a reset of %j is refused", async (options, message) => {
  await expect(readSubject(options, "reset")).rejects.toThrow(message);
});
