import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, vi } from "vitest";
import { start } from "./run.ts";
import { freePort } from "./valkey.ts";

const patiently = (check) => vi.waitFor(check, { timeout: 30_000, interval: 50 });

/** A real primary and replica under three sentinels. With `pair`, a PEM key and certificate, all speak TLS alone. */
export async function startSentinels({ host = "127.0.0.1", pair } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "firsthop-sentinel-"));
  const pem = join(folder, "pair.pem");
  if (pair) writeFileSync(pem, pair.key + pair.certificate);
  const started = [];

  async function launch(lines, login, ...flags) {
    const port = await freePort();
    const listener = pair
      ? `port 0\ntls-port ${port}\ntls-auth-clients no\ntls-replication yes\n${["cert", "key", "ca-cert"].map((kind) => `tls-${kind}-file ${pem}`).join("\n")}`
      : `port ${port}`;
    const config = join(folder, `${port}.conf`);
    writeFileSync(config, `bind ${host}\ndir ${folder}\n${listener}\n${lines}\n`);
    const process = start("valkey-server", [config, ...flags]);
    const tls = pair && { ca: pair.certificate };
    const admin = new Redis({
      host,
      port,
      tls,
      ...login,
      retryStrategy: () => 50,
      maxRetriesPerRequest: null,
    });
    const server = { ...process, port, admin: admin.on("error", () => {}) };
    started.push(server);
    await Promise.race([admin.ping(), process.done.then(({ output }) => Promise.reject(new Error(output)))]);
    return server;
  }

  const store = (more) =>
    launch(
      `save ""\nrepl-diskless-sync-delay 0\ndbfilename ${started.length}.rdb\nrequirepass admin\nprimaryauth admin
user app on >app/secret ~* &* +@all -@admin -@dangerous +info\n${more}`,
      { password: "admin" },
    );
  const primary = await store("");
  const replica = await store(`replicaof ${host} ${primary.port}`);
  await patiently(async () => expect(await replica.admin.info("replication")).toContain("link_status:up"));
  const watching = `requirepass watch@secret\nsentinel monitor main ${host} ${primary.port} 2\nsentinel auth-pass main admin
sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000`;
  const sentinels = [];
  while (sentinels.length < 3)
    sentinels.push(await launch(watching, { password: "watch@secret" }, "--sentinel"));
  await patiently(async () => {
    for (const { admin } of sentinels) {
      expect(await admin.info("sentinel")).toContain("slaves=1,sentinels=3");
    }
  });

  const scheme = pair ? "rediss" : "redis";
  return {
    primary,
    replica,
    sentinels,
    url: `${scheme}+sentinel://app:app%2Fsecret@${sentinels.map(({ port }) => `${host}:${port}`)}/main?sentinelPassword=watch%40secret`,
    primaryUrl: `${scheme}://app:app%2Fsecret@${host}:${primary.port}`,
    /** Resolves once the replica has every write so far. */
    async caughtUp() {
      await primary.admin.set("marker", "1");
      expect(await primary.admin.wait(1, 5000)).toBe(1);
    },
    async close() {
      for (const { admin, child } of started) {
        admin.disconnect();
        child.kill("SIGKILL");
      }
      await Promise.all(started.map(({ done }) => done));
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
