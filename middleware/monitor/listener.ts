import { createServer, type IncomingMessage, type Server } from "node:http";
import { json } from "node:stream/consumers";
import type { Reporter } from "../events.ts";
import { processWide } from "../process-wide.ts";
import { pathOf } from "../request/path.ts";
import { Counters } from "./counters.ts";
import { EXPOSITION_TYPE, exposition, type Family } from "./exposition.ts";
import { type Answer, OPERATOR_HEADER, OPERATOR_PATH, type Question, type StoreState } from "./protocol.ts";

const MAX_QUESTION_BYTES = 8192;
const REQUEST_TIMEOUT_MS = 5000;
const MAX_CONNECTIONS = 64;

/** One limiter, as the listener sees it. */
export interface Watched {
  state(): StoreState;
  valkeyMemory(): Promise<Family[]>;
  accepts(token: string): boolean;
  /** Undefined for a question that makes no sense. */
  answer(question: Question): Promise<Answer | undefined>;
}

interface Reply {
  readonly status: number;
  readonly type?: string;
  readonly body: string;
}

/** Bundlers and dev servers can build several limiters in one process, which then share the port. */
export function listenerOn(port: number): Listener {
  const listeners = processWide("listeners.2", () => new Map<number, Listener>());
  const listener = listeners.get(port) ?? new Listener(port);
  listeners.set(port, listener);
  return listener;
}

/** Serves metrics to the container's neighbours, and the operator's questions to the container alone. */
export class Listener {
  readonly counters = new Counters();
  readonly #port: number;
  readonly #watched = new Set<Watched>();
  #server: Server | undefined;

  constructor(port: number) {
    this.#port = port;
  }

  /** Listens until every limiter has called the function that it was given. */
  watch(limiter: Watched, report: Reporter): () => void {
    this.#watched.add(limiter);
    this.#server ??= this.#listen(report);
    return () => {
      if (!this.#watched.delete(limiter) || this.#watched.size > 0) return;
      this.#server?.close();
      this.#server = undefined;
    };
  }

  #listen(report: Reporter): Server {
    const timeouts = { requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: 1000 };
    const server = createServer(timeouts, async (request, response) => {
      const { status, type, body } = await this.#reply(request).catch(
        (error: Error): Reply => ({ status: 500, body: error.name }),
      );
      response.writeHead(status, { "Content-Type": type ?? "text/plain", Connection: "close" }).end(body);
    });
    server.maxConnections = MAX_CONNECTIONS;
    // Metrics must neither stop an app nor keep it alive.
    server.on("error", (error: NodeJS.ErrnoException) =>
      report({ type: "no-metrics", reason: `port ${this.#port}: ${error.code}` }),
    );
    // A cluster would otherwise share the port, and each scrape would see a different process.
    return server.listen({ port: this.#port, host: "0.0.0.0", exclusive: true }).unref();
  }

  async #reply(request: IncomingMessage): Promise<Reply> {
    const route = `${request.method} ${pathOf(request.url ?? "/")}`;
    if (route === "GET /metrics") return { status: 200, type: EXPOSITION_TYPE, body: await this.#metrics() };
    const isLocal = request.socket.remoteAddress === "127.0.0.1";
    if (route === `POST ${OPERATOR_PATH}` && isLocal) return this.#answer(request);
    return { status: 404, body: "Metrics are at /metrics.\n" };
  }

  async #metrics(): Promise<string> {
    const limiters = [...this.#watched];
    const fallback: Family = {
      name: "firsthop_limiter_fallback",
      type: "gauge",
      help: "1 while this process counts alone because Valkey is unusable.",
      samples: [{ value: Number(limiters.some((limiter) => limiter.state().store === "fallback")) }],
    };
    const memory = (await limiters.at(-1)?.valkeyMemory()) ?? [];
    return exposition([...this.counters.families(), fallback, ...memory]);
  }

  /** Loopback alone is no proof, since an app may be tricked into fetching a URL. */
  async #answer(request: IncomingMessage): Promise<Reply> {
    const token = String(request.headers[OPERATOR_HEADER]);
    const limiters = [...this.#watched].filter((limiter) => limiter.accepts(token));
    if (limiters.length === 0) return { status: 403, body: "The token is wrong or stale." };
    if (!(Number(request.headers["content-length"]) <= MAX_QUESTION_BYTES)) {
      return { status: 413, body: `A question must state its length, up to ${MAX_QUESTION_BYTES} bytes.` };
    }
    const question = ((await json(request).catch(() => null)) ?? {}) as Question;
    const answers = await Promise.all(limiters.map((limiter) => limiter.answer(question)));
    if (answers.includes(undefined)) return { status: 400, body: "The question is not understood." };
    return { status: 200, type: "application/json", body: JSON.stringify(answers) };
  }
}
