import { once } from "node:events";
import { connect } from "node:net";

export function getRequest(host, path, headers = {}) {
  const lines = Object.entries({ host, ...headers }).map(([name, value]) => `${name}: ${value}\r\n`);
  return `GET ${path} HTTP/1.1\r\n${lines.join("")}\r\n`;
}

function isComplete(response) {
  const bodyAt = response.indexOf("\r\n\r\n") + 4;
  if (bodyAt < 4) return false;
  const length = /^content-length: (\d+)/im.exec(response.slice(0, bodyAt));
  return length ? response.length >= bodyAt + Number(length[1]) : response.endsWith("\r\n0\r\n\r\n");
}

/** A kept-alive connection that takes one request at a time. Node's own client would cost as much as the server. */
export async function openConnection(options) {
  const socket = connect({ ...options, noDelay: true }).setEncoding("latin1");
  await once(socket, "connect");
  let received = "";
  let waiting;
  socket.on("data", (chunk) => {
    received += chunk;
    if (!isComplete(received)) return;
    waiting.resolve({ status: Number(received.slice(9, 12)), text: received });
    received = "";
  });
  socket.on("error", () => {});
  socket.on("close", () => waiting?.reject(new Error("The connection closed.")));
  socket.setTimeout(60_000, () => socket.destroy());
  return {
    send(request) {
      waiting = Promise.withResolvers();
      socket.write(request, (error) => error && waiting.reject(error));
      return waiting.promise;
    },
    close: () => socket.destroy(),
  };
}
