/** Tells an app's calls to itself, such as those of a page that fetches its own API, from a client's requests. */
import { randomUUID } from "node:crypto";
import { subscribe } from "node:diagnostics_channel";
import { processWide } from "../process-wide.ts";
import { visitorInScope } from "../request-scope.ts";
import { sameBytes } from "./client-address.ts";

const HEADER = "x-firsthop-own-call";
const LOOPBACK = /^http:\/\/(?:localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0):(\d+)$/;

const token = processWide("own-call-token.1", randomUUID);

/** Node's `fetch` to this port on loopback carries a token from now on, which never leaves this process otherwise. */
export function markFetchesTo(port: number): void {
  processWide(`own-calls-to-${port}.1`, () => {
    subscribe("undici:request:create", (message) => {
      const { request } = message as { request: { origin: unknown; addHeader(...pair: string[]): void } };
      if (Number(LOOPBACK.exec(String(request.origin))?.[1]) === port) request.addHeader(HEADER, token);
    });
    return true;
  });
}

/** What came through the edge has a socket and an address, so no client can pass for one. */
export function isOwnCall(request: Request, hasAddress: boolean): boolean {
  if ((request as { isInProcess?: boolean }).isInProcess) return true;
  if (hasAddress) return false;
  const given = request.headers.get(HEADER)?.slice(0, token.length) ?? "";
  return (visitorInScope() ?? request) !== request || sameBytes(Buffer.from(token), Buffer.from(given));
}
