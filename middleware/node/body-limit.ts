import type { IncomingMessage, ServerResponse } from "node:http";
import { tooLarge } from "../responses.ts";
import { refuseOnSocket } from "./raw-refusal.ts";

/**
 * The refusal of a declared length. Any other body is counted as it arrives. Past the limit the client gets 413, and
 * the app sees it leave: the response stays the app's, so that its error handler can still write to it.
 */
export function limitIncomingBody(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  maxBytes: number,
): Response | undefined {
  const { headers, httpVersionMajor } = incoming;
  const declared = headers["content-length"];
  if (declared === undefined && !headers["transfer-encoding"] && httpVersionMajor !== 2) return undefined;
  let size = declared === undefined ? incoming.readableLength : Number(declared);
  if (size > maxBytes) return tooLarge(maxBytes);
  if (declared !== undefined) return undefined;

  const push = incoming.push.bind(incoming);
  incoming.push = (chunk, encoding) => {
    if (size > maxBytes) return true;
    size += chunk?.length ?? 0;
    if (size <= maxBytes) return push(chunk, encoding);
    if (outgoing.headersSent || httpVersionMajor === 2) incoming.socket.destroy();
    else void refuseOnSocket(incoming.socket, tooLarge(maxBytes));
    return true;
  };
  return undefined;
}
