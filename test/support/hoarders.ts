/** Ways for one client to make the lab's edge hold memory. Each gives the bytes that one connection sends. */
import { connect } from "node:net";
import { connect as connectTls } from "node:tls";
import { HOST } from "./lab.ts";

const START = "GET /healthz HTTP/1.1\r\nHost: app.test\r\n";
const PREFACE = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
const [DATA, HEADERS, SETTINGS, CONTINUATION] = [0, 1, 4, 9];
const END_HEADERS = 4;

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
/** Distinct names, since each takes a place of its own in the server's map. */
const shortLines = (bytes) =>
  times(bytes / 4, (index) => `${index.toString(36)}:\n`)
    .join("")
    .slice(0, bytes)
    .replace(/[^\n]*$/, "");

function frame(type, flags, stream, payload, length = payload.length) {
  const head = Buffer.alloc(9);
  head.writeUIntBE(length, 0, 3);
  head.set([type, flags], 3);
  head.writeUInt32BE(stream, 5);
  return Buffer.concat([head, payload]);
}

/** HPACK: a literal with a new name, which 0x40 adds to the table. Both are under 127 bytes. */
const field = (name, value, kind = 0) =>
  Buffer.from([kind, name.length, ...Buffer.from(name), value.length, ...Buffer.from(value)]);
const fields = (count) => times(count, (index) => field(index.toString(36), ""));
const requestTo = (authority, path, ...more) =>
  Buffer.concat([
    ...Object.entries({ method: "POST", scheme: "https", authority, path }).map(([name, value]) =>
      field(`:${name}`, value),
    ),
    ...more,
  ]);
const request = (...more) => requestTo("other.test", "/", ...more);
/** With a window of nothing, no answer can be finished. */
const http2 = (...frames) =>
  Buffer.concat([PREFACE, frame(SETTINGS, 0, 0, Buffer.from([0, 4, 0, 0, 0, 0])), ...frames]);

/** As many as the edge allows, with its window filled and its largest frame begun. */
const stalledStreams = (authority, path) => ({
  isHttp2: true,
  bytes: () =>
    http2(
      ...times(100, (index) =>
        frame(HEADERS, END_HEADERS, 2 * index + 1, requestTo(authority, path, ...fields(540))),
      ),
      frame(DATA, 0, 1, Buffer.alloc(1_000_000)),
      frame(DATA, 0, 3, Buffer.alloc(2 ** 20 - 1), 2 ** 20),
    ),
});

/** What the default limits hold within the default memory. */
export const HOARDS = {
  "900 kB in one header": { bytes: () => `${START}X: ${"a".repeat(900_000)}` },
  "900 kB of short lines": { bytes: () => START + shortLines(900_000) },
  "short lines, just under the limit": { bytes: () => START + shortLines(22_400) },
  "short lines, then an unfinished body": {
    bytes: () =>
      `POST /record?ms=5000 HTTP/1.1\r\nHost: app.test\r\nContent-Length: 9\r\n${shortLines(22_400)}\r\n`,
  },
  "HTTP/2: unfinished CONTINUATION": {
    isHttp2: true,
    bytes: () =>
      http2(frame(HEADERS, 0, 1, request()), frame(CONTINUATION, 0, 1, Buffer.concat(fields(540)))),
  },
  "HTTP/2: one HPACK entry, named 900,000 times": {
    isHttp2: true,
    bytes: () =>
      http2(
        frame(HEADERS, 0, 1, request(field("x", "a".repeat(120), 0x40))),
        ...times(60, () => frame(CONTINUATION, 0, 1, Buffer.alloc(15_000, 0xbe))),
      ),
  },
  "HTTP/2: stalled streams": stalledStreams("other.test", "/"),
  "HTTP/2: stalled uploads to the app": stalledStreams("app.test", "/upload"),
  "HTTP/2: an unfinished 1 MB frame": {
    isHttp2: true,
    bytes: () => http2(frame(HEADERS, 0, 1, Buffer.alloc(2 ** 20 - 1), 2 ** 20)),
  },
};

/** Opens `count` connections to each port, and resolves once each has sent its bytes or been closed. */
export async function hoard({ bytes, isHttp2 }, { count, from, to = HOST, ports }) {
  const payload = Buffer.from(bytes());
  const sockets = [];
  const open = (port, isTls) =>
    new Promise((resolve) => {
      const address = { host: to, port, localAddress: from };
      const tls = {
        servername: "app.test",
        rejectUnauthorized: false,
        ALPNProtocols: [isHttp2 ? "h2" : "http/1.1"],
      };
      const socket = isTls ? connectTls({ ...address, ...tls }) : connect(address);
      sockets.push(socket);
      socket
        .on("error", () => {})
        .on("close", resolve)
        .resume();
      socket.setTimeout(20_000, () => socket.destroy()).write(payload, resolve);
    });
  // In batches, so that none waits for a place in the listen queue.
  for (let opened = 0; opened < count; opened += 50) {
    const batch = (port, isTls) => times(port ? Math.min(50, count - opened) : 0, () => open(port, isTls));
    await Promise.all([...batch(ports.http, false), ...batch(ports.https, true)]);
  }
  return {
    held: () => sockets.filter((socket) => !socket.destroyed).length,
    release: () => {
      for (const socket of sockets) socket.destroy();
    },
  };
}
