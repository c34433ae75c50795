/** Job queues that live in Postgres. Another environment's jobs are marked as given up, and their rows stay. */
import type { Table } from "./sessions.ts";

const QUEUES = [
  {
    library: "pg-boss",
    table: "job",
    columns: ["state", "retry_limit", "singleton_key", "keep_until"],
    change: "SET state = 'cancelled', completed_on = now() WHERE state IN ('created', 'retry', 'active')",
  },
  {
    library: "Graphile Worker",
    table: "_private_jobs",
    columns: ["task_id", "attempts", "max_attempts"],
    change: "SET attempts = max_attempts",
  },
];

export function jobCancellations(tables: readonly Table[]): { library: string; statement: string }[] {
  return QUEUES.flatMap(({ library, table, columns, change }) =>
    tables
      .filter(
        (each) =>
          each.name === table && columns.every((name) => each.columns.some((column) => column.name === name)),
      )
      .map(({ sql }) => ({ library, statement: `UPDATE ${sql} ${change}` })),
  );
}
