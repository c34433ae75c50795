import { z } from "zod";
import { EXTENSION_NAME } from "../../postgres/extensions.ts";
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
}
