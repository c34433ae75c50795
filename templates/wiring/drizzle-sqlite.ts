// src/db/schema.ts
import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";

export const sessionChange = sqliteTable(
  "session_change",
  {
    id: text("id").primaryKey(),
    subject: text("subject").notNull(),
    createdAt: integer("created_at", { mode: "timestamp_ms" }).notNull(),
  },
  (table) => [index("sessionChange_createdAt_idx").on(table.createdAt)],
);
