import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { poll } from "../../cli/system/poll.ts";
import { startPostgres } from "../support/postgres.ts";
import { freePort, startValkey } from "../support/valkey.ts";

export const EDGE_SECRET = randomBytes(24).toString("hex");

/** The built example on a real Postgres and Valkey, run from a folder with no node_modules above it. */
export async function startExample(built = join(import.meta.dirname, "../../example/dist")) {
  const bundle = mkdtempSync(join(tmpdir(), "firsthop-example-"));
  cpSync(built, bundle, { recursive: true });
  const uploads = mkdtempSync(join(bundle, "uploads-"));
  const [postgres, valkey] = await Promise.all([startPostgres(), startValkey()]);
  const running = new Set();
  const shared = {
    NODE_ENV: "production",
    RELEASE: "test-release",
    UPLOADS_FOLDER: uploads,
    CLIENT_IP_HEADER: "X-Real-Ip",
    DATABASE_URL: postgres.url,
    VALKEY_URL: valkey.url,
    RATE_LIMIT_SECRET: randomBytes(32).toString("hex"),
    BETTER_AUTH_SECRET: randomBytes(32).toString("hex"),
    BETTER_AUTH_URL: "http://127.0.0.1",
  };

  function run(program, env) {
    const child = spawn(process.execPath, [program], { cwd: bundle, env: { ...shared, ...env } });
    const exited = once(child, "exit");
    const handle = {
      log: "",
      pid: child.pid,
      /** Resolves to the exit code. */
      async stop(signal = "SIGTERM") {
        if (running.delete(handle)) child.kill(signal);
        return (await exited)[0];
      },
    };
    for (const output of [child.stdout, child.stderr]) {
      output.on("data", (text) => {
        handle.log += text;
      });
    }
    running.add(handle);
    return handle;
  }

  const runToEnd = (program) =>
    promisify(execFile)(process.execPath, [program], { cwd: bundle, env: shared });
  const migrate = () => runToEnd("migrate.js");
  await migrate();

  return {
    postgres,
    valkey,
    uploads,
    migrate,
    sweep: () => runToEnd("sweep.js"),
    startWorker: () => run("worker.js"),

    /** One replica, as a target for a Visitor. Its `fetch` adds the edge's proof. */
    async startApp(env = {}) {
      const port = await freePort();
      const origin = `http://127.0.0.1:${port}`;
      const app = run("server.js", {
        HOST: "127.0.0.1",
        PORT: port,
        BETTER_AUTH_URL: origin,
        EDGE_SECRET,
        ...env,
      });
      const answers = () => fetch(`${origin}/healthz`).then(Boolean, () => false);
      if (!(await poll(30_000, answers))) throw new Error(`The app did not start:\n${app.log}`);
      return Object.assign(app, {
        origin,
        fetch(request) {
          request.headers.set("x-firsthop-edge", EDGE_SECRET);
          return fetch(request);
        },
      });
    },

    async close() {
      await Promise.all([...running].map((program) => program.stop("SIGKILL")));
      await Promise.all([postgres.close(), valkey.close()]);
      rmSync(bundle, { recursive: true, force: true });
    },
  };
}

/** Submits a page's form as a browser does before any script has loaded. */
export function submit(visitor, page, fields, headers) {
  return visitor.send(page, { method: "POST", body: new URLSearchParams(fields), headers });
}

export function alertIn(html) {
  return /<p role="alert">([^<]*)/.exec(html)?.[1];
}
