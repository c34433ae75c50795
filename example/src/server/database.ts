import pg from "pg";
import { requiredEnv } from "./env.ts";

export const database = new pg.Pool({
  connectionString: requiredEnv("DATABASE_URL"),
  connectionTimeoutMillis: 5_000,
  query_timeout: 10_000,
});

// Without a listener, Postgres closing an idle connection would end the process.
database.on("error", (error) => console.warn(`Postgres closed an idle connection: ${error.message}`));
