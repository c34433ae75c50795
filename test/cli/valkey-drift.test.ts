/** The config on a real Valkey, started as the official image's build would: with protected mode off. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { valkeyDrift } from "../../cli/review/drift/stores.ts";
import { valkeyConfig } from "../../valkey/config.ts";
import { must, start } from "../support/run.ts";
import { freePort } from "../support/valkey.ts";

const SETTINGS = { maxMemoryMb: 64 };

async function serve() {
  const [port, dir] = [await freePort(), mkdtempSync(join(tmpdir(), "firsthop-valkey-"))];
  const deployed = valkeyConfig(SETTINGS).replace(/^port .*\ndir .*/, `port ${port}\ndir ${dir}`);
  const configFile = `${deployed}\nuser operator on >operator ~* &* +@all\n`;
  const server = start("valkey-server", ["-"], { input: `bind 127.0.0.1\nprotected-mode no\n${configFile}` });
  onTestFinished(async () => {
    server.child.kill("SIGKILL");
    await server.done;
    rmSync(dir, { recursive: true });
  });
  const cli = (...args) =>
    must("valkey-cli", ["-e", "-p", String(port), "--user", "operator", "--pass", "operator", ...args]);
  await vi.waitFor(() => cli("PING"), 20_000);
  const drift = async (login) => {
    const config = JSON.parse(await cli("--json", "CONFIG", "GET", "*"));
    const reading = { config, acl: await cli("ACL", "LIST"), configFile, login };
    return [...valkeyDrift(deployed, reading)].map(({ what }) => what);
  };
  return { cli, drift };
}

test("a build's own default is no drift, and turning protected mode off is", async () => {
  const { cli, drift } = await serve();
  expect(await drift()).toEqual([]);
  await cli("CONFIG", "SET", "protected-mode", "no");
  expect(await drift()).toEqual(["protected-mode"]);
});

test("a password that a deploy saved is no drift, and one added by hand is", async () => {
  const { cli, drift } = await serve();
  const [saved, added] = ["1", "2"].map((digit) => `#${digit.repeat(64)}`);
  await cli("ACL", "SETUSER", "app", saved);
  expect(await drift(saved)).toEqual([]);
  await cli("ACL", "SETUSER", "app", added);
  expect(await drift(saved)).toEqual(["user app"]);
});
