import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { connect } from "node:net";
import { text } from "node:stream/consumers";

/** One request on a connection of its own. `from` is the client's address; `to` is where the URL's host is. */
export function send(url, { from, to, body, json, headers, ...options } = {}) {
  const target = new URL(url);
  const payload = json === undefined ? body : JSON.stringify(json);
  return new Promise((resolve, reject) => {
    const request = (target.protocol === "https:" ? httpsRequest : httpRequest)(target, {
      method: payload === undefined ? "GET" : "POST",
      agent: false,
      localAddress: from,
      signal: AbortSignal.timeout(30_000),
      ...(to && { hostname: to, servername: target.hostname }),
      headers: {
        host: target.host,
        ...(json !== undefined && { "content-type": "application/json" }),
        ...headers,
      },
      ...options,
    });
    request.on("error", reject).on("response", (response) => {
      const certificate = response.socket.getPeerCertificate?.();
      text(response).then((received) => {
        const { statusCode: status, headers } = response;
        resolve({ status, headers, certificate, text: received, json: () => JSON.parse(received) });
      }, reject);
    });
    request.end(payload);
  });
}

export const cookiesOf = (response) =>
  (response.headers["set-cookie"] ?? []).map((cookie) => cookie.split(";")[0]).join("; ");

export function isOpen(host, port) {
  return new Promise((resolve) => {
    const socket = connect({ host, port, timeout: 1000 });
    const settle = (open) => () => {
      socket.destroy();
      resolve(open);
    };
    socket.on("connect", settle(true)).on("error", settle(false)).on("timeout", settle(false));
  });
}

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}
