import { createHash, randomBytes } from "node:crypto";
import { betterAuth } from "better-auth";
import { getMigrations } from "better-auth/db/migration";
import pg from "pg";
import { afterAll } from "vitest";
import { createCallers, firsthop } from "../../middleware/better-auth/index.ts";
import { createLimiter } from "../../middleware/index.ts";
import { startPostgres } from "../support/postgres.ts";
import { startValkey } from "../support/valkey.ts";

const ORIGIN = "http://127.0.0.1";
const SECRET = randomBytes(32).toString("hex");

// scrypt would take most of these tests' time.
const digest = async (password) => createHash("sha256").update(password).digest("hex");
const password = { hash: digest, verify: async ({ hash, password }) => hash === (await digest(password)) };

/** Starts Postgres and Valkey for one test file, and builds Better Auth instances on them. */
export async function startStores() {
  const [postgres, valkey] = await Promise.all([startPostgres(), startValkey()]);
  const closers = [];
  afterAll(async () => {
    await Promise.all(closers.map((close) => close()));
    await Promise.all([postgres.close(), valkey.close()]);
  });

  /** Better Auth as it comes, with what it mails and the SQL it runs kept for inspection. */
  async function stock({ databaseUrl = postgres.url, ...options } = {}) {
    const [queries, mail] = [[], []];
    const database = new pg.Pool({ connectionString: databaseUrl });
    database.on("connect", (client) => {
      const query = client.query.bind(client);
      client.query = (text, ...rest) => {
        queries.push(text);
        return query(text, ...rest);
      };
    });
    closers.push(() => database.end());
    const settings = {
      baseURL: ORIGIN,
      secret: SECRET,
      database,
      logger: { disabled: true },
      emailAndPassword: {
        enabled: true,
        password,
        sendResetPassword: async (message) => void mail.push(message),
      },
      ...options,
    };
    await (await getMigrations(settings)).runMigrations();
    const auth = betterAuth(settings);
    return { origin: ORIGIN, fetch: auth.handler, auth, queries, mail };
  }

  /** Better Auth behind the limiter. Any path outside /api/auth answers with the caller. */
  async function replica({
    valkeyUrl = valkey.url,
    limits,
    plan,
    plugins = [],
    onEvent = () => {},
    ...options
  } = {}) {
    const limiter = createLimiter({
      env: { VALKEY_URL: valkeyUrl, CLIENT_IP_HEADER: "X-Real-Ip", RATE_LIMIT_SECRET: SECRET },
      limits,
      // A busy test machine must not pass for an outage.
      timeout: "500ms",
      identify: (request) => callers.identify(request),
      credentialOf: (request) => callers.credentialOf(request),
      onEvent,
    });
    closers.push(() => limiter.close());
    await limiter.ready();
    const app = await stock({ ...options, plugins: [...plugins, firsthop(limiter)] });
    const callers = createCallers(app.auth, { plan });
    const route = async (request) =>
      request.url.includes("/api/auth/")
        ? app.auth.handler(request)
        : Response.json(await callers.of(request));
    return { ...app, limiter, fetch: (request) => limiter.handle(request, route) };
  }

  return { postgres, valkey, stock, replica };
}
