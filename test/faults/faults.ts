/**
 * Each fault brings itself about, awaits `meanwhile()`, and lifts itself. `mayFail` names the traffic that
 * cannot be served without the broken part; `valkey` means that replicas must fall back and count on their own.
 */
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { expect } from "vitest";
import { docker, labHost, newClient } from "../support/lab.ts";
import { must } from "../support/run.ts";
import { eventually, REPLICAS } from "./stack.ts";

const EVERYTHING = ["page", "write"];
const MEBIBYTE = 1024 * 1024;

/** By process id: Docker takes `docker kill` for a stop by hand, and restarts nothing. */
const killed = (role, traits) => ({
  ...traits,
  restarts: 1,
  async run({ stack, lifted, meanwhile }) {
    const [{ State }] = await stack.containers(role);
    process.kill(State.Pid, "SIGKILL");
    lifted();
    await meanwhile();
  },
});

export const FAULTS = {
  "kill -9 of Traefik": killed("edge", { mayFail: EVERYTHING }),
  // A request that had reached the replica is not sent again.
  "kill -9 of a replica": killed("app", { mayFail: EVERYTHING, mostFailures: 2 }),
  "kill -9 of the worker": killed("worker"),
  "kill -9 of Valkey": killed("valkey", { valkey: true }),
  "kill -9 of Postgres": killed("postgres", { mayFail: ["write"] }),

  "Valkey frozen": {
    valkey: true,
    async run({ stack, meanwhile }) {
      const [{ Id }] = await stack.containers("valkey");
      const signal = (name) => docker("exec", Id, "sh", "-c", `kill -${name} $(pidof valkey-server)`);
      await signal("STOP");
      await meanwhile().finally(() => signal("CONT"));
    },
  },

  "Valkey full": {
    async run({ stack, meanwhile }) {
      const push = `#!lua\nreturn redis.call('RPUSH', KEYS[1], string.rep('x', ${MEBIBYTE}))`;
      await expect(stack.valkey("-r", "100", "EVAL", push, "1", "filler")).rejects.toThrow("OOM");
      // At the very edge, a freed buffer makes room for a moment. This goes well past it.
      await stack.valkey("EVAL", push.replace("#!lua", "#!lua flags=allow-oom"), "1", "filler");
      await meanwhile().finally(() => stack.valkey("UNLINK", "filler"));
    },
  },

  "Valkey cut off from one replica": {
    valkey: true,
    async run({ stack, meanwhile }) {
      const [{ State }] = await stack.containers("app");
      const rule = ["OUTPUT", "-p", "tcp", "--dport", "6379", "-j", "DROP"];
      const iptables = (change) => must("nsenter", ["-t", State.Pid, "-n", "iptables", change, ...rule]);
      await iptables("-A");
      await meanwhile().finally(() => iptables("-D"));
    },
  },

  "Postgres down": {
    mayFail: ["write"],
    async run({ stack, lifted, meanwhile }) {
      await docker("stop", `${stack.name}-postgres`);
      await meanwhile().finally(() => {
        lifted();
        return docker("start", `${stack.name}-postgres`);
      });
    },
  },

  "engine restart": {
    mayFail: EVERYTHING,
    async run({ lifted, meanwhile }) {
      await labHost("stop", "1");
      lifted();
      await labHost("up", "1", "--experimental", "--ip6tables");
      await meanwhile();
    },
  },

  "slow clients": {
    async run({ stack, meanwhile }) {
      const head = `POST /api/auth/sign-in/email HTTP/1.1\r\nHost: app.test\r\nContent-Type: application/json\r\n`;
      const [inHeaders, inBody] = [`${head}X-Slow: `, `${head}Content-Length: 10000\r\n\r\n`];
      const sockets = [];
      const lifetimes = [];
      const drip = setInterval(() => {
        for (const socket of sockets) if (socket.writable) socket.write(" ");
      }, 2000);
      try {
        // Under the connection limit, as the visitors come from these addresses too.
        for (const localAddress of Array.from({ length: 20 }, newClient)) {
          const more = Array.from({ length: 50 }, (_, index) => {
            const socket = connect({ host: stack.host, port: stack.port, localAddress });
            const opened = performance.now();
            socket.on("close", () => lifetimes.push(performance.now() - opened));
            socket.on("error", () => {}).resume();
            socket.write(index % 10 === 0 ? inBody : inHeaders);
            return socket;
          });
          sockets.push(...more);
          await Promise.all(more.map((socket) => once(socket, "connect")));
          // A pile-up, not a flood: each replica catches up before the next fifty.
          for (let replica = 0; replica < REPLICAS; replica++) await stack.visit("/healthz");
        }
        await meanwhile();
        // Nobody lifts this fault: edge.readTimeout does.
        await eventually(() => expect(lifetimes).toHaveLength(sockets.length));
        expect(lifetimes.filter((ms) => ms > 5000).length).toBeGreaterThanOrEqual(sockets.length / 2);
      } finally {
        clearInterval(drip);
        for (const socket of sockets) socket.destroy();
      }
    },
  },

  "oversized bodies": {
    async run({ stack, person, meanwhile }) {
      const uploads = ["/api/auth/sign-in/email", "/api/notes"].flatMap((path) =>
        [{ "content-length": 1024 * MEBIBYTE }, {}].map((length) =>
          uploadGibibyte(stack, path, { ...person, ...length }),
        ),
      );
      const [statuses] = await Promise.all([Promise.all(uploads), meanwhile()]);
      // A sender that is still writing may find the connection closed before it reads the refusal.
      expect(statuses.filter((status) => ![413, "EPIPE", "ECONNRESET"].includes(status))).toEqual([]);
    },
  },
};

function uploadGibibyte({ host, port }, path, headers) {
  const body = Readable.from(Array(1024).fill(Buffer.alloc(MEBIBYTE, " ")));
  const upload = request({
    host,
    port,
    path,
    method: "POST",
    agent: false,
    localAddress: newClient(),
    headers: { host: `app.test:${port}`, "content-type": "application/json", ...headers },
  });
  body.pipe(upload);
  return new Promise((resolve) => {
    upload.on("response", ({ statusCode }) => resolve(statusCode)).on("error", ({ code }) => resolve(code));
  }).finally(() => upload.destroy());
}
