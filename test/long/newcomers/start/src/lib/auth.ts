import "@tanstack/react-start/server-only";
import { betterAuth } from "better-auth";
import { drizzleAdapter } from "better-auth/adapters/drizzle";
import { tanstackStartCookies } from "better-auth/tanstack-start";
import { drizzle } from "drizzle-orm/node-postgres";
import * as schema from "../db/schema";

export const auth = betterAuth({
  baseURL: process.env.VITE_BASE_URL,
  database: drizzleAdapter(drizzle(process.env.DATABASE_URL ?? ""), { provider: "pg", schema }),
  emailAndPassword: { enabled: true },
  session: { cookieCache: { enabled: true, maxAge: 2 * 60 } },
  plugins: [tanstackStartCookies()],
});
