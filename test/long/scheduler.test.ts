/** The scheduler on real busybox, as process 1 of a namespace of its own, under a clock that the test sets. */
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseRecords } from "../../agent/schedules/records.ts";
import { scheduleProblems, scheduleStatus } from "../../agent/schedules/status.ts";
import { servingFile } from "../../cli/schedules/hand-over.ts";
import { READ_RECORDS } from "../../cli/schedules/records.ts";
import { FINISH_SIGNAL, LAST_TICK_AWK, SCHEDULER } from "../../stacks/schedules/scheduler.ts";
import { BUSYBOX } from "../support/lab.ts";
import { must, start } from "../support/run.ts";

const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 30 });

/** One schedule's volume. Its job notes each start, and goes on while the file `hold` is there. */
function site(cron = "* * * * *") {
  const folder = mkdtempSync(join(tmpdir(), "firsthop-scheduler-"));
  const path = (name) => join(folder, name);
  const read = (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : "");
  const write = (name, text = "") => {
    writeFileSync(path("draft"), text, { mode: 0o777 });
    renameSync(path("draft"), path(name));
  };
  mkdirSync(path("job"));
  for (const name of [".", "job"]) chmodSync(path(name), 0o777);
  // Only the clock, the host's name and the length of a pause are made up.
  copyFileSync(BUSYBOX, path("busybox"));
  write(
    "wrapper",
    `#!/bin/sh
case "$1 $2" in
  "date +%s") read now <${path("clock")}; echo $now; exit ;;
  sync*) echo "sync flushes the whole host on the official busybox" >&2; exit 1 ;;
  "hostname ") echo $NAME; exit ;;
  "sleep 1") echo >>${folder}/$NAME.pauses; exec ${path("busybox")} sleep 0.05 ;;
esac
exec ${path("busybox")} "$@"`,
  );
  const all = [];
  const live = () => all.filter(({ child }) => child.exitCode === null && child.signalCode === null);
  onTestFinished(async () => {
    for (const { child } of live()) child.kill("SIGKILL");
    await Promise.all(all.map(({ done }) => done));
    rmSync(folder, { recursive: true });
  });

  const self = {
    write,
    read,
    remove: (name) => rmSync(path(name)),
    /** Until each scheduler has gone round twice more. */
    async settle() {
      const before = live().map((each) => [each, read(`${each.name}.pauses`).length]);
      for (const [{ name }, count] of before)
        await until(() => expect(read(`${name}.pauses`).length).toBeGreaterThan(count + 2));
    },
    async at(time) {
      write("clock", String(Date.parse(`${time.includes("T") ? "" : "2027-06-01T"}${time}Z`) / 1000));
      await self.settle();
    },
    async serve(hostname, changes = {}, entrypoint = []) {
      cron = changes.cron ?? cron;
      write("job.serving", servingFile({ hostname, cron, timeZone: "UTC" }, entrypoint, read("clock") / 60));
      await self.settle();
    },
    async start(name, { job = "", timeout = 600, drain = 600, user = 0 } = {}) {
      const script = `echo ${name} >>starts; ${job}\nwhile [ -e hold ]; do sleep 0.05; done`;
      const scheduler = start(
        "unshare",
        [
          ...["--pid", "--mount-proc", "--kill-child"],
          ...["setpriv", "--reuid", user, "--regid", user, "--clear-groups", "--pdeathsig", "keep"],
          ...[path("busybox"), "sh", "-c", SCHEDULER, "scheduler", LAST_TICK_AWK],
          ...[path("wrapper"), path("job"), path(name)],
          ...[timeout, drain, 1, "image", "/bin/sh", "-c", script],
        ].map(String),
        { cwd: folder, env: { NAME: name } },
      );
      all.push({ ...scheduler, name });
      await self.settle();
      const { pid } = scheduler.child;
      const first = Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"));
      return {
        ...scheduler,
        signal: (signal) => process.kill(first, signal),
        children: () => readFileSync(`/proc/${first}/task/${first}/children`, "utf8").trim().split(" "),
        ticks: () =>
          [...scheduler.output().matchAll(/run \d+-(\S+)Z started/g)].map(([, tick]) =>
            tick.replace("06-01T", ""),
          ),
      };
    },
    starts: () => read("starts").split("\n").filter(Boolean),
    async status() {
      const records = parseRecords(
        await must(BUSYBOX, ["sh", "-c", READ_RECORDS, "read", path("wrapper"), path("job")]),
      );
      const status = scheduleStatus(
        { name: "job", cron, timeZone: "UTC", hostname: records.serving.hostname },
        records,
      );
      return { ...status, problems: [...scheduleProblems("test", status)].join("\n") };
    },
    ended: (outcome) =>
      until(async () => expect(await self.status()).toMatchObject({ runningSince: null, last: { outcome } })),
    /** Sets the clock, and waits for any run that this starts. */
    async pass(...times) {
      for (const time of times) {
        await self.at(time);
        await until(() => expect(read("job/running")).toBe(""));
      }
    },
  };
  write("starts");
  chmodSync(path("starts"), 0o666);
  return self;
}

async function serving(cron, options) {
  const job = site(cron);
  await job.at("12:00:30");
  const scheduler = await job.start("a", options);
  await job.serve("a");
  return [job, scheduler];
}

test("only the scheduler that was switched to runs, from the next tick on", async () => {
  const job = site();
  await job.at("12:00:00");
  const a = await job.start("a");
  await job.pass("12:01:00");
  await job.serve("a");
  expect(await job.status()).toMatchObject({ last: null, problems: "", next: "2027-06-01T12:02:00.000Z" });
  const b = await job.start("b");
  await job.pass("12:02:00", "12:02:59");
  await job.serve("b");
  await job.pass("12:03:00");
  expect([a.ticks(), b.ticks()]).toEqual([["12:02"], ["12:03"]]);
});

test("schedulers that all take themselves for the serving one still run each tick once", async () => {
  const [job] = await serving();
  await Promise.all([job.start("a"), job.start("a")]);
  for (let minute = 1; minute <= 15; minute++) {
    await job.at(`12:${String(minute).padStart(2, "0")}:00`);
    await until(() => expect(job.starts().length).toBeGreaterThanOrEqual(minute));
    await job.ended("succeeded");
  }
  expect(job.starts()).toHaveLength(15);
});

test("a run keeps out the next release's, and a request, and a tick waits only for its own minute", async () => {
  const [job, a] = await serving();
  job.write("hold");
  await job.at("12:01:00");
  const b = await job.start("b", { user: 1234 });
  await job.serve("b");
  a.signal("SIGTERM");
  await job.at("12:04:10");
  job.write("b-run.0000beef");
  await until(() => expect(b.output()).toContain("run 0000beef was refused: another is still going"));
  expect(job.starts()).toEqual(["a"]);
  expect(await job.status()).toMatchObject({ runningSince: "2027-06-01T12:01:00.000Z", problems: "" });
  job.remove("hold");
  expect((await a.done).output).toContain("12:01Z succeeded");
  await until(() => expect(b.output()).toContain("12:04Z succeeded"));
  expect([b.ticks(), (await job.status()).problems]).toEqual([["12:04"], ""]);
});

test("skipped ticks are counted, and are no problem", async () => {
  const [job] = await serving("*/2 * * * *");
  job.write("hold");
  await job.at("12:02:00");
  await job.at("12:07:00");
  job.remove("hold");
  await job.ended("succeeded");
  expect(await job.status()).toMatchObject({ last: { skipped: 2, seconds: 300 }, problems: "" });
});

test("a kill leaves no lock, shows as a run cut short, and does not repeat the tick", async () => {
  const [job, a] = await serving();
  job.write("hold");
  await job.at("12:01:00");
  a.signal("SIGKILL");
  await a.done;
  expect((await job.status()).problems).toContain("cut short, as its container died");
  job.remove("hold");
  const again = await job.start("a");
  expect((await job.status()).problems).toContain("cut short");
  await job.pass("12:02:00");
  expect([again.ticks(), (await job.status()).problems]).toEqual([["12:02"], ""]);
});

const STUBBORN = "trap '' TERM; (setsid sleep 500 &); (setsid sleep 500 &)";

test.each([
  ["timed out", { timeout: 1, job: `${STUBBORN}; sleep 500` }, "ran past schedules.job.timeout"],
  ["failed", { job: `${STUBBORN}; exit 3` }, "failed with exit code 3"],
])("a run that %s leaves no process, even one in a session of its own", async (outcome, options, problem) => {
  const [job, a] = await serving(undefined, options);
  await job.at("12:01:00");
  await job.ended(outcome);
  expect((await job.status()).problems).toContain(problem);
  const commands = await Promise.all(
    a.children().map((pid) => must("cat", [`/proc/${pid}/cmdline`]).catch(() => "")),
  );
  expect(commands.filter((command) => command.includes("500\0") && command.startsWith("sleep"))).toEqual([]);
});

test("a stop gives a run its time, then SIGTERM, and records it", async () => {
  const [job, a] = await serving(undefined, { drain: 1, job: "trap 'echo tidied up; exit 0' TERM" });
  job.write("hold");
  await job.at("12:01:00");
  a.signal("SIGTERM");
  expect((await a.done).output).toMatch(/tidied up\n.*was cut short/s);
  expect((await job.status()).problems).toContain("schedules.job.drainTimeout ran out");
});

test("one that is told to finish lets its run end, however short its drainTimeout, and then exits", async () => {
  const [job, a] = await serving(undefined, { drain: 0 });
  job.write("hold");
  await job.at("12:01:00");
  a.signal(FINISH_SIGNAL);
  await job.at("12:02:00");
  job.remove("hold");
  expect(await a.done).toMatchObject({ code: 0, output: expect.stringContaining("succeeded") });
  expect(a.ticks()).toEqual(["12:01"]);
});

test("a clock that is set back repeats no tick, unless it was hours wrong", async () => {
  const [job, a] = await serving();
  await job.pass("12:01:00", "12:02:00", "12:00:59", "12:01:00", "12:02:00");
  expect((await job.status()).problems).toBe("");
  await job.pass("12:03:00", "2031-01-01T00:00:00", "12:04:30", "12:05:00");
  expect(a.ticks()).toEqual(["12:01", "12:02", "12:03", "01-01T00:00", "12:05"]);
  expect((await job.status()).problems).toBe("");
});

test("after a gap the latest tick runs late, and the others are missed until the next run", async () => {
  const [job, a] = await serving("0 * * * *");
  await job.pass("15:20:00");
  expect((await job.status()).problems).toContain("missed 2 runs, the last on Tue 1 Jun 2027 at 14:00");
  await job.pass("15:59:00", "16:00:00");
  expect([a.ticks(), (await job.status()).problems]).toEqual([["15:00", "16:00"], ""]);
});

test.each([
  ["the next tick", (job) => job.pass("2027-06-02T12:59:00", "2027-06-02T13:00:00")],
  ["a run by hand", (job) => job.write("a-run.0000beef")],
])("a tick over an hour old is missed, until %s", async (_name, act) => {
  const [job] = await serving("0 13 * * *");
  await job.pass("14:01:00");
  expect(job.starts()).toEqual([]);
  expect((await job.status()).problems).toContain("missed its run on Tue 1 Jun 2027 at 13:00");
  await act(job);
  await job.ended("succeeded");
  expect((await job.status()).problems).toBe("");
});

test("a changed cron line has missed nothing", async () => {
  const [job, a] = await serving("0 3 * * *");
  await job.pass("18:10:00");
  await job.serve("a", { cron: "0 * * * *" });
  expect([a.ticks(), (await job.status()).problems]).toEqual([[], ""]);
});

test("the words of the image's entry point stay words", async () => {
  const [job, a] = await serving();
  const words = ["it's", "two\nlines", "$(echo no) \\n `x` *", ""];
  await job.serve("a", {}, ["/usr/bin/printf", "<%s>", ...words]);
  await job.pass("12:01:00");
  await until(() =>
    expect(a.output()).toContain(`${words.map((word) => `<${word}>`).join("")}</bin/sh><-c>`),
  );
});
