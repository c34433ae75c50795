import { expect, test } from "vitest";
import { judgeExit } from "../../cli/host/engine/last-exit.ts";
import { readSubject } from "../../cli/inspect/limits/subject.ts";
import { judgeStatus } from "../../cli/inspect/status/judge.ts";
import { WATCHDOG_NOTICE } from "../../stacks/components/watchdog.ts";

const environment = { id: "e", app: { replicas: 1 }, postgres: false, workers: {} };
const container = (role, changes) => ({
  name: role,
  role,
  group: role,
  state: "running",
  health: "healthy",
  ...changes,
});
const aof = { enabled: true, lastWriteOk: true, lastRewriteOk: true };
const valkey = { usedBytes: 89, maxBytes: 100, loading: false, aof };
const withApp = (changes) => ({
  containers: [container("edge"), container("valkey"), container("app", changes)],
});
const withCertificate = (daysLeft) => ({
  certificates: [{ domain: "a.test", expires: "2030-01-02T00:00:00Z", daysLeft, reason: "why" }],
});
const problems = (changes) =>
  judgeStatus(environment, { ...withApp(), valkey, ...withCertificate(14), ...changes }).problems;

test("status finds nothing just short of each threshold, or in an app with no limiter", () => {
  expect(problems(withApp({ limiter: "no answer", health: "starting", restarts: 0 }))).toEqual([]);
});

test.each([
  ["app is unhealthy", withApp({ health: "unhealthy" })],
  ["app is restarting", withApp({ state: "restarting" })],
  ["app has crashed", withApp({ health: "starting", restarts: 3 })],
  ["does not answer", { valkey: null }],
  ["nearly full", { valkey: { ...valkey, usedBytes: 90 } }],
  ["still loading", { valkey: { ...valkey, loading: true, aof: { ...aof, enabled: false } } }],
  ["AOF is off", { valkey: { ...valkey, aof: { ...aof, enabled: false } } }],
  ["AOF write failed", { valkey: { ...valkey, aof: { ...aof, lastWriteOk: false } } }],
  ["AOF rewrite failed", { valkey: { ...valkey, aof: { ...aof, lastRewriteOk: false } } }],
  ["expires on 2030-01-02", withCertificate(13)],
  ["expired on", withCertificate(-1)],
  ["has no certificate: why", withCertificate(null)],
])("status reports: %s", (expected, changes) => {
  expect(problems(changes)).toEqual([expect.stringContaining(expected)]);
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
