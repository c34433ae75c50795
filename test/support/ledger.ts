/** Steady writes to Postgres, with the time at which each was acknowledged. */

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const LEDGER = "set role app; create table ledger (id int primary key, note text)";

/** Inserts 1, 2, 3… into `ledger`, twenty a second, until `stop()` or until Postgres goes. */
export function writeLedger(name) {
  const psql = spawn("docker", [
    "exec",
    "-i",
    `${name}-postgres`,
    "psql",
    "-qAt",
    "--set=ON_ERROR_STOP=1",
    "app",
  ]);
  psql.stdin.on("error", () => {});
  const answers = createInterface(psql.stdout)[Symbol.asyncIterator]();
  const commits = [];
  let isStopped = false;
  const done = (async () => {
    for (let id = 1; !isStopped && id <= 30_000; id++) {
      const sentAt = Date.now();
      psql.stdin.write(`insert into ledger values (${id}, 'row ${id}') returning id;\n`);
      if ((await answers.next()).done) break;
      commits.push({ id, sentAt, answeredAt: Date.now() });
      await sleep(50);
    }
    psql.stdin.end();
  })();
  return {
    commits,
    async stop() {
      isStopped = true;
      await done;
    },
    /** The least and the most rows that had been committed at a moment. */
    rowsAt: (at) => [
      commits.filter(({ answeredAt }) => answeredAt <= at).length,
      commits.filter(({ sentAt }) => sentAt <= at).length,
    ],
  };
}

/** The number of rows, or -1 if any is missing before the last. */
export const COUNT_LEDGER =
  "select case when count(*) = coalesce(max(id), 0) then count(*) else -1 end from ledger";
