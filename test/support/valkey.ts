import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";

const PASSWORD = "app/pass+word";
const MAXMEMORY = "256mb";

const appUrl = (port) => `redis://app:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`;

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

export async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** A real Valkey on loopback with production's persistence and ACL, and the means to break it. */
export async function startValkey({ maxmemory = MAXMEMORY } = {}) {
  const port = await freePort();
  const dir = mkdtempSync(join(tmpdir(), "firsthop-valkey-"));
  const config = join(dir, "valkey.conf");
  writeFileSync(
    config,
    `bind 127.0.0.1
port ${port}
dir "${dir}"
save ""
appendonly yes
maxmemory ${maxmemory}
maxmemory-policy noeviction
user default off resetpass ~* &* +@all
user app on >${PASSWORD} ~* &* +@all -@admin -@dangerous +info
user admin on >admin ~* &* +@all
`,
  );
  const proxies = [];
  let server = null;
  const running = () => server && server.exitCode === null && server.signalCode === null;
  const killOnExit = () => server?.kill("SIGKILL");
  process.once("exit", killOnExit);

  async function start() {
    if (running()) return;
    server = spawn("valkey-server", [config], { stdio: ["ignore", "pipe", "pipe"] });
    let log = "";
    await new Promise((resolve, reject) => {
      server.once("error", (error) =>
        reject(new Error(`Cannot run valkey-server (${error.code}). Use lab/with-servers.`)),
      );
      server.once("exit", () => reject(new Error(`valkey-server exited:\n${log}`)));
      for (const stream of [server.stdout, server.stderr]) {
        stream.on("data", (chunk) => {
          log += chunk;
          if (log.includes("Ready to accept connections")) resolve();
        });
      }
    });
  }

  async function stop(signal = "SIGTERM") {
    if (!running()) return;
    const exited = once(server, "exit");
    server.kill(signal);
    server.kill("SIGCONT");
    await exited;
  }

  await start();
  const admin = new Redis({
    host: "127.0.0.1",
    port,
    username: "admin",
    password: "admin",
    retryStrategy: () => 50,
    maxRetriesPerRequest: null,
  });
  // Tests stop the server under it on purpose.
  admin.on("error", () => {});

  return {
    port,
    url: appUrl(port),
    admin,
    start,
    stop,
    async restart() {
      await stop();
      await start();
    },
    freeze: () => void server.kill("SIGSTOP"),
    thaw: () => void server.kill("SIGCONT"),
    /** Lowers `maxmemory` below what is in use, so that every write is refused. */
    fill: () => admin.config("SET", "maxmemory", "1"),
    unfill: () => admin.config("SET", "maxmemory", maxmemory),
    async proxy() {
      const proxy = await startProxy(port);
      proxies.push(proxy);
      return proxy;
    },
    async close() {
      admin.disconnect();
      await Promise.all(proxies.map((proxy) => proxy.close()));
      await stop("SIGKILL");
      process.off("exit", killOnExit);
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

/** One client's own way to the server. Cut, it swallows bytes without closing, as a partition does. */
async function startProxy(serverPort) {
  const sockets = new Set();
  let isCut = false;
  const relay = (from, to) => {
    sockets.add(from.setNoDelay());
    from.on("data", (chunk) => isCut || to.write(chunk));
    from.on("error", () => to.destroy());
    from.on("close", () => {
      sockets.delete(from);
      to.destroy();
    });
  };
  const dropConnections = () => {
    for (const socket of sockets) socket.destroy();
  };
  const server = createServer((client) => {
    const upstream = connect(serverPort, "127.0.0.1");
    relay(client, upstream);
    relay(upstream, client);
  });
  return {
    url: appUrl(await listen(server)),
    cut() {
      isCut = true;
    },
    /** Connections that have lost bytes cannot carry on, so they are dropped. */
    restore() {
      if (isCut) dropConnections();
      isCut = false;
    },
    close() {
      dropConnections();
      return new Promise((resolve) => server.close(resolve));
    },
  };
}
