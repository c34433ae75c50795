import type { IncomingMessage } from "node:http";

/**
 * Reads the body, or just over `maxBytes` of it, and puts it back for the app's own parser.
 * Undefined if the client goes away first.
 */
export function peekBody(
  incoming: IncomingMessage,
  maxBytes: number,
): Promise<Buffer<ArrayBuffer> | undefined> {
  // Listening to a finished, empty stream would emit its "end" before the app listens for it.
  if (incoming.complete && incoming.readableLength === 0) return Promise.resolve(Buffer.alloc(0));
  if (incoming.destroyed) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const finish = (body?: Buffer<ArrayBuffer>) => {
      incoming.off("readable", onReadable).off("close", onClose);
      // In the same tick as the last read, which is what keeps "end" from being emitted.
      if (body?.length) putBack(incoming, body);
      resolve(body);
    };
    const onClose = () => finish();
    const onReadable = () => {
      while (incoming.readableLength > 0) {
        const chunk = Buffer.from(incoming.read());
        chunks.push(chunk);
        size += chunk.length;
      }
      if (incoming.complete || size > maxBytes) finish(Buffer.concat(chunks));
    };
    incoming.on("readable", onReadable).on("close", onClose);
  });
}

/** `new Request` refuses a stream that has been read from, and Next.js gives it this one. */
function putBack(incoming: IncomingMessage, body: Buffer): void {
  incoming.unshift(body);
  const get = () => incoming.readableEnded;
  Object.defineProperty(incoming, "readableDidRead", { get, configurable: true });
}
