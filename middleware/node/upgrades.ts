import type { Server } from "node:http";
import { bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import { claimServer } from "./servers.ts";

/**
 * Limits the WebSocket handshakes of a second server, on another port than `PORT`. The app's own is limited without this.
 *
 * @example
 * limitUpgrades(createServer().listen(4000), limiter);
 */
export function limitUpgrades(server: Server, limiter: Limiter): void {
  claimServer(server, bridgeOf(limiter));
}
