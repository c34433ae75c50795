/** Which limiter has each of the process's HTTP servers. An app hands over none, so they are found as they are used. */
import { subscribe } from "node:diagnostics_channel";
import type { Server } from "node:http";
import type { Socket } from "node:net";
import type { Bridge } from "../bridge.ts";
import { processWide } from "../process-wide.ts";
import { limitHandshakes } from "./handshakes.ts";

const NODE_REQUEST_TIMEOUT_MS = 300_000;

interface Claim {
  readonly bridge: Bridge;
  /** No request to the server has reached a limiter yet. */
  readonly isGuess: boolean;
}

const { claims, offers } = processWide("servers.1", () => ({
  claims: new WeakMap<Server, Claim>(),
  offers: new Set<Bridge>(),
}));

/** A handshake may be a server's first request. So the newest limiter takes the server on its port, or with no port any. */
export function offerToServers(bridge: Bridge): void {
  offers.add(bridge);
  processWide("server-sockets.1", () => {
    subscribe("net.server.socket", (message) => {
      const { socket } = message as { socket: Socket };
      const server = serverOf(socket);
      if (!server || claims.get(server)?.isGuess === false) return;
      const newest = [...offers].findLast(({ port }) => port === undefined || port === socket.localPort);
      if (newest) claimServer(server, newest, true);
    });
    return true;
  });
}

export function withdrawFromServers(bridge: Bridge): void {
  offers.delete(bridge);
}

export function claimServer(server: Server, bridge: Bridge, isGuess = false): void {
  const earlier = claims.get(server);
  if (earlier?.isGuess === false) return;
  claims.set(server, { bridge, isGuess });
  if (earlier) return;
  limitHandshakes(server, () => (claims.get(server) as Claim).bridge);
  // Node would cut an upload that keeps moving, and the edge has a time limit of its own.
  if (bridge.isBehindEdge && server.requestTimeout === NODE_REQUEST_TIMEOUT_MS) server.requestTimeout = 0;
}

export function serverOf(socket: Socket): Server | undefined {
  const { server } = socket as { server?: Server };
  return server && "requestTimeout" in server ? server : undefined;
}
