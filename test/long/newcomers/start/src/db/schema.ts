import { boolean, index, pgTable, text, timestamp } from "drizzle-orm/pg-core";

const row = () => ({
  id: text().primaryKey(),
  createdAt: timestamp().notNull(),
  updatedAt: timestamp().notNull(),
});

export const user = pgTable("user", {
  ...row(),
  name: text().notNull(),
  email: text().notNull().unique(),
  emailVerified: boolean().notNull(),
  image: text(),
});

export const session = pgTable(
  "session",
  {
    ...row(),
    expiresAt: timestamp().notNull(),
    token: text().notNull().unique(),
    ipAddress: text(),
    userAgent: text(),
    userId: text().notNull(),
  },
  (table) => [index().on(table.userId)],
);

export const account = pgTable("account", {
  ...row(),
  issuer: text(),
  accountId: text(),
  providerId: text().notNull(),
  userId: text().notNull(),
  password: text(),
});

export const verification = pgTable("verification", {
  ...row(),
  identifier: text().notNull(),
  value: text().notNull(),
  expiresAt: timestamp().notNull(),
});
