/** The ends of the lock that take a minute, or a held-up load, to reach. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { Operator } from "../faults/operator.ts";
import { ExampleStack, eventually } from "../faults/stack.ts";
import { docker } from "../support/lab.ts";
import { heldBy, kill, lockTable, prints, running, sessions } from "../support/lock.ts";
import { succeeded } from "../support/project.ts";

const stack = new ExampleStack("lock", 8765);
const operator = new Operator(stack);
const DUMPING = "application_name = 'pg_dump'";

beforeAll(async () => {
  await stack.deploy();
  await stack.sql("create table held ()");
});

afterAll(async () => {
  await stack.remove();
  operator.remove();
});

test("a holder that falls silent loses the host and its pg_dump, and says so when it wakes", async () => {
  await lockTable(stack, "held");
  const silent = operator.start("backup", "silent");
  await sessions(stack, 1, `${DUMPING} and wait_event_type = 'Lock'`);
  silent.child.kill("SIGSTOP");
  try {
    const next = operator.start("backup", "next", "--only", "valkey");
    await prints(next, heldBy("backup"));
    succeeded(await next.done);
    expect(await stack.sql(`select count(*) from pg_stat_activity where ${DUMPING}`)).toBe("0");
  } finally {
    silent.child.kill("SIGCONT");
  }
  expect(await silent.done).toMatchObject({ code: 1, stderr: expect.stringContaining("lost the lock") });
});

test("a deploy whose lock is killed stops, and says why", async () => {
  const changed = stack.description({ app: { migrate: ["sleep", "280"] } });
  const deploy = stack.project.describe({ [stack.id]: changed }).tryApply(stack.id);
  await eventually(async () => expect(await running(stack, "migrate")).not.toBe(""));
  await docker("kill", `${stack.name}-lock`);
  expect(await deploy).toMatchObject({ code: 1, output: expect.stringContaining("lost the lock") });
  expect(await running(stack, "migrate")).toBe("");
});

test("a killed restore takes with it a pg_restore that has read all its input, and its helper", async () => {
  await stack.sql(
    "create materialized view slow as select pg_sleep((current_setting('fsync') = 'off')::int * 280)::text",
  );
  succeeded(await operator.firsthop("backup", "slow"));
  const restore = operator.start("restore", "slow", "--yes");
  const helpers = async () => (await stack.containers("task")).filter(({ State }) => State.Running);
  const processes = async () =>
    (await Promise.all((await helpers()).map(({ Id }) => docker("top", Id)))).join();
  await eventually(async () => expect(await processes()).toContain("REFRESH MATERIALIZED VIEW"));
  await kill(restore);
  await eventually(async () => expect(await helpers()).toEqual([]));
});
