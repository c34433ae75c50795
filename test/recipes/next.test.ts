import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { count, ENV, inTurn } from "../middleware/harness.ts";
import { expectFullForm } from "../middleware/over-http.ts";
import { freePort, startValkey } from "../support/valkey.ts";

const run = promisify(execFile);
const inRepo = (...parts) => join(fileURLToPath(new URL("../..", import.meta.url)), ...parts);
const NEXT = inRepo("node_modules/next/dist/bin/next");
const BARE_ENV = { PATH: process.env.PATH, NEXT_TELEMETRY_DISABLED: "1" };

/** The recipe as a project of its own, with the compiled middleware installed as `firsthop`. */
async function createProject() {
  // Inside the repository, so that it finds the other packages.
  mkdirSync(inRepo(".firsthop"), { recursive: true });
  const dir = mkdtempSync(inRepo(".firsthop", "next-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  cpSync(inRepo("test/recipes/next"), dir, { recursive: true });
  const printed = (name) => readFileSync(inRepo("templates/wiring/next", name), "utf8");
  writeFileSync(join(dir, "limiter.js"), printed("limiter.ts"));
  writeFileSync(join(dir, "instrumentation.js"), printed("mount.ts").replace("./lib/auth", "./limiter.js"));
  writeFileSync(join(dir, "package.json"), '{"type":"module"}');
  const installed = join(dir, "node_modules/firsthop");
  cpSync(inRepo("package.json"), join(installed, "package.json"));
  const tsconfig = {
    extends: inRepo("tsconfig.json"),
    include: [inRepo("middleware/index.ts"), inRepo("middleware/next/index.ts")],
    compilerOptions: { outDir: join(installed, "dist") },
  };
  writeFileSync(join(dir, "tsconfig.firsthop.json"), JSON.stringify(tsconfig));
  await run(inRepo("node_modules/.bin/tsc"), ["-p", join(dir, "tsconfig.firsthop.json")]);
  return dir;
}

test("the Next.js recipe builds with no env, and runs the full form in production, under a basePath", async () => {
  const cwd = await createProject();
  await run(process.execPath, [NEXT, "build"], { cwd, env: BARE_ENV });
  const valkey = await startValkey();
  onTestFinished(() => valkey.close());
  const port = await freePort();
  const server = spawn(process.execPath, [NEXT, "start", "-H", "0.0.0.0", "-p", String(port)], {
    cwd,
    env: { ...BARE_ENV, ...ENV, VALKEY_URL: valkey.url },
    stdio: ["ignore", "ignore", "inherit"],
  });
  onTestFinished(() => void server.kill("SIGKILL"));
  const origin = `http://127.0.0.1:${port}/shop`;
  const list = async (ip) => (await fetch(`${origin}/api/things`, { headers: { "x-real-ip": ip } })).status;
  await vi.waitFor(
    async () => {
      await list("192.0.2.1");
      expect(await valkey.admin.keys("fh1:wi:*")).toHaveLength(1);
    },
    { timeout: 60_000, interval: 700 },
  );

  await expectFullForm(origin);
  expect(count(await inTurn(105, () => list("192.0.2.2")), 200)).toBe(100);

  const asEdge = { host: "shop.example.com", "x-forwarded-proto": "https", "x-real-ip": "192.0.2.3" };
  for (const path of ["/leave", "/rewritten"]) {
    const [answer] = await once(get(origin + path, { headers: asEdge }), "response");
    expect(answer.resume().headers.location).toBe("https://shop.example.com/dashboard");
  }
  const pages = await inTurn(105, async () => (await fetch(`${origin}/products`)).json());
  expect(pages.at(-1)).toEqual({ things: [] });
});
