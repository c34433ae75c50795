/**
 * A migration's lock time-out on the built-in Postgres. The server's side applies it, to the sessions that come from the
 * migration's container, so it holds for any driver, and no setting is changed that the app could inherit.
 */
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { POSTGRES } from "../../postgres/config.ts";
import { NO_SESSION_LIMITS } from "../../postgres/parameters.ts";
import { readScript } from "../../stacks/scripts.ts";
import { exec } from "../host/engine/exec.ts";
import { afterHeartbeat, heartbeat } from "../host/lock/heartbeat.ts";
import { runSql } from "../host/psql.ts";
import { poll } from "../system/poll.ts";
import { Failure } from "../terminal/failure.ts";
import { fingerprintOf, SCHEMA_SQL } from "./schema.ts";

interface Holder {
  readonly pid: number;
  readonly role: string | null;
  readonly application: string;
  readonly state: string | null;
  /** When its transaction began, which tells it from the session's next one. */
  readonly since: string | null;
  readonly seconds: number | null;
}

export interface LockWait {
  readonly table: string | null;
  readonly holders: readonly Holder[];
  /** How many of other clients' queries waited for the migration. */
  readonly queued: number;
  readonly isInTransaction: boolean;
  readonly isCancelled: boolean;
}

/** The database just before the migration started. */
export interface Before {
  /** The schema's fingerprint. */
  readonly schema: string;
  /** By the clock of Postgres's host, in ISO 8601. */
  readonly at: string;
}

export interface LockWatch {
  readonly before: Before;
  follow(migration: Docker.Container): Promise<void>;
  /** Also ends the sessions that the migration left. */
  close(): Promise<void>;
}

const CLOSE_MS = 10_000;

export async function watchLocks(
  postgres: Docker.Container,
  timeoutMs: number,
  onWait: (wait: LockWait) => void,
): Promise<LockWatch> {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  const lines = createInterface({ input: stdout });
  lines.on("line", (line) => line.startsWith("{") && onWait(JSON.parse(line)));
  const command = [
    ...["sh", "-c", readScript("cli/migrations/watch-locks.sh"), "sh", POSTGRES.database, String(timeoutMs)],
    ...[SCHEMA_SQL, readScript("cli/migrations/watch-locks.sql"), ...afterHeartbeat()],
  ];
  const env = { PGOPTIONS: NO_SESSION_LIMITS.map((setting) => `-c ${setting}`).join(" ") };
  const ended = exec(postgres, command, { env, stdin, stdout, timeoutMs: Infinity });
  const firstLine = await Promise.race([
    new Promise<string>((resolve) => lines.once("line", resolve)),
    ended.then(({ stderr }) => {
      throw new Failure(`The migration was not started, as Postgres did not answer: ${stderr.trim()}`);
    }),
  ]);
  const [schema = "", at = ""] = firstLine.split(" ");
  const beats = heartbeat();
  return {
    before: { schema, at },
    async follow(migration) {
      const { Networks } = (await migration.inspect()).NetworkSettings;
      const addresses = Object.values(Networks).flatMap((each) => [each.IPAddress, each.GlobalIPv6Address]);
      stdin.write(`{${addresses.filter(Boolean).join(",")}}\n`);
      beats.pipe(stdin, { end: false });
    },
    async close() {
      beats.unpipe(stdin).end();
      stdin.end();
      await Promise.race([ended.catch(() => {}), sleep(CLOSE_MS, undefined, { ref: false })]);
    },
  };
}

/** With no query's text, which may hold values. */
export function describeWait({ table, holders }: LockWait): string {
  const each = holders.slice(0, 3).map(({ pid, role, application, state, seconds }) => {
    const facts = [
      role && `role ${role}`,
      application && `application ${JSON.stringify(application)}`,
      state,
      seconds !== null && `${seconds} s old`,
    ];
    return `process ${pid} (${facts.filter(Boolean).join(", ")})`;
  });
  const more = holders.length > each.length ? ` and ${holders.length - each.length} more` : "";
  return `a lock${table ? ` on ${table}` : ""}, held by ${each.join(", ") || "a prepared transaction"}${more}`;
}

/** Why a run that failed after its statement was cancelled must not be repeated, if so. */
export async function whyNotRetry(
  postgres: Docker.Container,
  wait: LockWait,
  { schema, output }: { readonly schema: string; readonly output: string },
): Promise<string | undefined> {
  if (/\bP3018\b/.test(output))
    return 'Prisma has recorded it as failed. See what it applied, and run "prisma migrate resolve --rolled-back NAME"';
  if (wait.isInTransaction || (await fingerprintOf(postgres)) === schema) return undefined;
  return "it had changed the schema outside a transaction, and may be half applied. See what it left, such as an invalid index";
}

/** Another try before that would only hold up the site's queries again. Returns whether they ended in time. */
export function awaitHolders(
  postgres: Docker.Container,
  wait: LockWait,
  timeoutMs: number,
): Promise<boolean> {
  const sql = "SELECT pid || ' ' || extract(epoch FROM xact_start) FROM pg_stat_activity";
  return poll(timeoutMs, async () => {
    const open = (await runSql(postgres, sql, POSTGRES.database, CLOSE_MS)).split("\n");
    return !wait.holders.some(({ pid, since }) => open.includes(`${pid} ${since}`));
  });
}
