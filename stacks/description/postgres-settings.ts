import { z } from "zod";
import { EXTENSION_NAME } from "../../postgres/extensions.ts";
import { parameterFault } from "../../postgres/parameters.ts";
import { DEFAULT_IMAGES } from "./images.ts";
import { postgresImageFault } from "./postgres-image.ts";
import { whole } from "./values.ts";

const image = z
  .string()
  .trim()
  .superRefine((name, context) => {
    const fault = postgresImageFault(name);
    if (fault) context.addIssue(fault);
  });

const extension = z
  .string()
  .trim()
  .toLowerCase()
  .regex(EXTENSION_NAME, 'is not an extension\'s name. Write it like "vector" or "uuid-ossp".')
  .refine((name) => name !== "pgvector", 'is the project\'s name. Its extension is "vector".')
  .refine(
    (name) => name !== "pg_cron",
    "ties itself to the live database, so no backup could be restored. Use schedules.",
  );

const parameterValue = z.union([z.string(), z.number(), z.boolean()]);

/** As Postgres reads them, and sorted, so that reordering them restarts nothing. */
const parameters = z.record(z.string(), parameterValue).transform((given, context) => {
  const read = new Map<string, string>();
  for (const [written, value] of Object.entries(given)) {
    const name = written.toLowerCase();
    const text = typeof value === "boolean" ? (value ? "on" : "off") : String(value).trim();
    const fault = read.has(name)
      ? "is given twice, as Postgres ignores case. Keep one."
      : parameterFault(name, text);
    if (fault) context.addIssue({ code: "custom", path: [written], input: value, message: fault });
    read.set(name, text);
  }
  return Object.fromEntries([...read].sort(([one], [other]) => (one < other ? -1 : 1)));
});

export class PostgresSettings {
  /** [Postgres 17 or later](postgres.md#images), pinned. Its init scripts do not run. @default "postgres:18.6-alpine" */
  image = image.default(DEFAULT_IMAGES.postgres);
  /** [Created in the app's database](postgres.md#extensions) before the migration, such as `"vector"`. @default none */
  extensions = z
    .array(extension)
    .overwrite((names) => [...new Set(names)])
    .default([]);
  /** A quarter is `shared_buffers`. One session may take 60%, which lets a backup read a row of a tenth. @default 1024 */
  memoryMb = whole(128, 1_048_576).default(1024);
  /** Leave room for two releases at once. @default 100 */
  maxConnections = whole(10, 10_000).default(100);
  /** [Postgres's own settings](postgres.md#parameters), such as `{ work_mem: "16MB" }`. A change restarts it. @default none */
  parameters = parameters.default({});
}
