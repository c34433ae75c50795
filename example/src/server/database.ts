import pg from "pg";
import { requiredEnv } from "./env.ts";

export const database = new pg.Pool({
  connectionString: requiredEnv("DATABASE_URL"),
  connectionTimeoutMillis: 5_000,
  query_timeout: 10_000,
});

// Without these listeners, Postgres closing a connection would end the process. One in use fails its next query.
database.on("connect", (client) => client.on("error", () => {}));
database.on("error", (error) => console.warn(`Postgres closed an idle connection: ${error.message}`));
