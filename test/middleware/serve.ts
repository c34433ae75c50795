import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

/** A Node server on loopback, for one test. */
export async function listening(handler, port = 0) {
  const server = createServer(handler);
  await once(server.listen(port, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { server, origin: `http://127.0.0.1:${server.address().port}` };
}
