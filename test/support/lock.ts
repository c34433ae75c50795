/** Ways to hold a backup or a restore open, and to see what is at work on the host. */
import { hostname, userInfo } from "node:os";
import { expect, onTestFinished } from "vitest";
import { eventually } from "../faults/stack.ts";
import { docker } from "./lab.ts";

export const heldBy = (work) => `held by a ${work} that ${userInfo().username}@${hostname()} began at 2`;

export const prints = (program, text) => eventually(() => expect(program.output()).toContain(text));

export async function kill({ child, done }) {
  child.kill("SIGKILL");
  await done;
}

/** The names of the containers that are running and whose names end so. */
export const running = (stack, key) =>
  docker("ps", "--filter", `name=^${stack.name}-${key}$`, "--format", "{{.Names}}");

/** Waits until this many of Postgres's sessions meet the condition. */
export const sessions = (stack, count, condition) =>
  eventually(async () =>
    expect(
      await stack.sql(`select count(*) from pg_stat_activity where pid <> pg_backend_pid() and ${condition}`),
    ).toBe(String(count)),
  );

/** Locks a table until the returned function is called, or the test ends. */
export async function lockTable(stack, table) {
  const isHolder = "application_name = 'holder'";
  const holding = stack
    .sql(`set application_name = holder; lock table ${table}; select pg_sleep(280)`)
    .catch(() => {});
  const unlock = () =>
    stack.sql(`select pg_terminate_backend(pid) from pg_stat_activity where ${isHolder}`).then(() => holding);
  onTestFinished(unlock);
  await sessions(stack, 1, `${isHolder} and wait_event = 'PgSleep'`);
  return unlock;
}
