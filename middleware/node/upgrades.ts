import { type IncomingMessage, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { type Bridge, bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import { badHost } from "../responses.ts";
import { findTarget } from "./find-target.ts";
import { hidesPathInOrigin, requestOf } from "./to-request.ts";

/**
 * Limits WebSocket handshakes and other upgrades, which Node hands to no middleware. The server's `upgrade`
 * listeners, whenever they were added, hear only of those that are admitted.
 *
 * @example
 * const server = app.use(nodeLimiter(limiter)).listen(3000);
 * limitUpgrades(server, limiter);
 */
export function limitUpgrades(server: Server, limiter: Limiter): void {
  const bridge = bridgeOf(limiter);
  const emit = server.emit.bind(server) as (event: string, ...args: unknown[]) => boolean;
  server.emit = (event: string, ...args: unknown[]) => {
    const [incoming, socket] = args as [IncomingMessage, Duplex];
    if (event !== "upgrade" || bridge.visits.of(incoming)) return emit(event, ...args);
    // Node has taken its own listener off, and a reset connection would end the process.
    const drop = () => socket.destroy();
    socket.on("error", drop);
    refusalOf(bridge, incoming, socket).then(
      (refusal) => {
        if (refusal) return refuse(socket, refusal);
        socket.off("error", drop);
        if (!socket.destroyed) emit(event, ...args);
      },
      (error) => {
        console.error("firsthop: an upgrade could not be decided.", error);
        return refuse(socket, new Response(null, { status: 500 }));
      },
    );
    return true;
  };
}

async function refusalOf(
  bridge: Bridge,
  incoming: IncomingMessage,
  socket: Duplex,
): Promise<Response | undefined> {
  if (hidesPathInOrigin(incoming)) return badHost();
  const request = requestOf(incoming);
  const target = findTarget(bridge, incoming, true);
  // A handshake has no status to settle a sign-in by, but its connection holds a slot until it closes.
  const admission = await bridge.admit(request, target, !target?.endpoint);
  if (socket.closed) void admission.release?.();
  else if (admission.release) socket.once("close", admission.release);
  // Some servers pass the handshake through their middleware too.
  if (!admission.attempt) bridge.visits.begin(incoming, admission, "watched");
  return admission.refusal;
}

async function refuse(socket: Duplex, refusal: Response): Promise<void> {
  const body = await refusal.text();
  const head = [
    `HTTP/1.1 ${refusal.status} ${STATUS_CODES[refusal.status]}`,
    ...[...refusal.headers].map(([name, value]) => `${name}: ${value}`),
    `content-length: ${Buffer.byteLength(body)}`,
    "connection: close",
  ];
  socket.end(`${head.join("\r\n")}\r\n\r\n${body}`, () => socket.destroy());
}
