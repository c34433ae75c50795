// src/db/schema.ts
import { index, pgTable, text, timestamp } from "drizzle-orm/pg-core";

export const sessionChange = pgTable(
  "session_change",
  {
    id: text("id").primaryKey(),
    subject: text("subject").notNull(),
    createdAt: timestamp("created_at").notNull(),
  },
  (table) => [index("sessionChange_createdAt_idx").on(table.createdAt)],
);
