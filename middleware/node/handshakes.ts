/** Limits WebSocket handshakes and other upgrades, which Node hands to no middleware. */
import type { IncomingMessage, Server } from "node:http";
import type { Duplex } from "node:stream";
import type { Bridge } from "../bridge.ts";
import { requestScope } from "../request-scope.ts";
import { badHost } from "../responses.ts";
import { findTarget } from "./find-target.ts";
import { refuseOnSocket } from "./raw-refusal.ts";
import { hidesPathInOrigin, requestOf } from "./to-request.ts";

/** The server's `upgrade` listeners, whenever they were added, get only those that are admitted. */
export function limitHandshakes(server: Server, currentBridge: () => Bridge): void {
  const emit = server.emit.bind(server) as (event: string, ...args: unknown[]) => boolean;
  server.emit = (event: string, ...args: unknown[]) => {
    if (event !== "upgrade") return emit(event, ...args);
    const [incoming, socket] = args as [IncomingMessage, Duplex];
    // Node has taken its own listener off, and a reset connection would end the process.
    const drop = () => socket.destroy();
    socket.on("error", drop);
    refusalOf(currentBridge(), incoming, socket).then(
      (refusal) => {
        if (refusal) return refuseOnSocket(socket, refusal);
        socket.off("error", drop);
        if (!socket.destroyed)
          requestScope.run({ request: requestOf(incoming), isHandshake: true }, emit, event, ...args);
      },
      (error) => {
        console.error("firsthop: an upgrade could not be decided.", error);
        return refuseOnSocket(socket, new Response(null, { status: 500 }));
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
