import { STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { LINGER_MS } from "../responses.ts";

/** Answers on an HTTP/1 connection that has no response to write to, and closes it. */
export async function refuseOnSocket(socket: Duplex, refusal: Response): Promise<void> {
  const body = await refusal.text();
  const headers = new Headers(refusal.headers);
  headers.set("content-length", String(Buffer.byteLength(body)));
  headers.set("connection", "close");
  const head = [
    `HTTP/1.1 ${refusal.status} ${STATUS_CODES[refusal.status]}`,
    ...[...headers].map(([name, value]) => `${name}: ${value}`),
  ];
  socket.end(`${head.join("\r\n")}\r\n\r\n${body}`);
  setTimeout(() => socket.destroy(), LINGER_MS).unref();
}
