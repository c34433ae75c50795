import { subscribe } from "node:diagnostics_channel";
import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { type Bridge, bridgeOf } from "../bridge.ts";
import type { Limiter } from "../limiter.ts";
import { limitIncoming, sendRefusal } from "../node/middleware.ts";
import { requestOf } from "../node/to-request.ts";
import { processWide } from "../process-wide.ts";
import { type RequestScope, requestScope } from "../request-scope.ts";
import { nextBasePath, setPublicOrigin } from "./internals.ts";

const limited = processWide("next-servers.1", () => new WeakSet<Server>());

/**
 * Puts the limiter in front of all that Next.js serves: pages, route handlers and Server Actions.
 * Call it from `register` in instrumentation.ts.
 *
 * @example
 * if (process.env.NEXT_RUNTIME === "nodejs") limitServer(nextLimiter());
 */
export function limitServer(limiter: Limiter): void {
  const bridge = bridgeOf(limiter);
  // Next.js hands nobody its server. Node names it here, just before each request is emitted.
  subscribe("http.server.request.start", (message) => {
    const { server } = message as { server: Server };
    // Next.js sets PORT to where it listens. The limiter's metrics have a server of their own.
    if (limited.has(server) || (server.address() as AddressInfo | null)?.port !== Number(process.env.PORT))
      return;
    limited.add(server);
    const basePath = nextBasePath();
    if (basePath) bridge.scope.serveUnder(basePath);
    limitRequestsTo(server, bridge);
  });
}

function limitRequestsTo(server: Server, bridge: Bridge): void {
  const limit = limitIncoming(bridge, refuse);
  const emit = server.emit.bind(server) as (event: string, ...args: unknown[]) => boolean;
  server.emit = (event: string, ...args: unknown[]) => {
    if (event !== "request") return emit(event, ...args);
    const [incoming, outgoing] = args as [IncomingMessage, ServerResponse];
    setPublicOrigin(incoming);
    limit(incoming, outgoing, (error) => {
      if (!error)
        return void requestScope.run(new ServedRequest(bridge, incoming, outgoing), emit, event, ...args);
      console.error("firsthop: a request could not be decided.", error);
      outgoing.writeHead(500).end();
    });
    return true;
  };
}

/** A Server Action's caller is told the reason for an error only if that is plain text. */
async function refuse(refusal: Response, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  if (!incoming.headers["next-action"]) return sendRefusal(refusal, incoming, outgoing);
  const { message } = (await refusal.json()) as { message: string };
  const plain = new Response(message, refusal);
  plain.headers.set("Content-Type", "text/plain");
  return sendRefusal(plain, incoming, outgoing);
}

class ServedRequest implements RequestScope {
  readonly #bridge: Bridge;
  readonly #incoming: IncomingMessage;
  readonly #outgoing: ServerResponse;
  #request: Request | undefined;

  constructor(bridge: Bridge, incoming: IncomingMessage, outgoing: ServerResponse) {
    this.#bridge = bridge;
    this.#incoming = incoming;
    this.#outgoing = outgoing;
  }

  /** Made on first use, so that most page loads pay nothing for it. */
  get request(): Request {
    if (!this.#request) {
      this.#request = requestOf(this.#incoming);
      const visit = this.#bridge.visits.of(this.#incoming);
      if (visit) this.#bridge.visits.begin(this.#request, visit.admission, "watched");
    }
    return this.#request;
  }

  /** The answer keeps its body, in which the app may explain itself, and a redirect stays one. */
  set refusal(refusal: Response) {
    const outgoing = this.#outgoing;
    const writeHead = outgoing.writeHead.bind(outgoing) as (...args: unknown[]) => ServerResponse;
    outgoing.writeHead = (status: number, ...rest: unknown[]) => {
      if (status >= 300 && status < 400) return writeHead(status, ...rest);
      const retryAfter = refusal.headers.get("Retry-After");
      if (retryAfter) outgoing.setHeader("Retry-After", retryAfter);
      return writeHead(refusal.status, ...rest.filter((argument) => typeof argument === "object"));
    };
  }
}
