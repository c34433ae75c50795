import type { Redis } from "ioredis";
import { processWide } from "../process-wide.ts";
import { KEY_PREFIX } from "./meter.ts";
import { WRITING } from "./scripts.ts";

export const DEFAULT_TIMEOUT_MS = 100;
const FIRST_CONNECTION_MS = 2000;
const PROBE_EVERY_MS = 200;
/** More than one, so that a store that comes and goes is not reported back too eagerly. */
const PROBES_TO_RECOVER = 2;
/** A script that writes, because a replica, or a Valkey whose disk has failed, still answers PING. */
const PROBE_SCRIPT = `${WRITING}\nreturn redis.call('SET', KEYS[1], '1', 'PX', 1000)`;

type Listener = (up: boolean, reason?: string) => void;

/** Whether a connection is usable. The limiter and session storage share it, so only one of them waits. */
export class StoreHealth {
  /** Resolves once the first connection attempt has succeeded or failed. */
  readonly settled: Promise<void>;
  timeoutMs = DEFAULT_TIMEOUT_MS;
  readonly #client: Redis;
  readonly #listeners = new Set<Listener>();
  #connecting = true;
  #outage: Error | undefined;
  #probing = false;

  constructor(client: Redis) {
    this.#client = client;
    client.on("error", (error: Error) => this.#markDown(error));
    client.on("close", () => this.#markDown(new Error("The connection closed")));
    client.on("ready", () => void this.#probeUntilUp());
    this.settled = this.#firstConnection();
  }

  get isUp(): boolean {
    return this.#outage === undefined;
  }

  /** Why the store is down, while it is. */
  get reason(): string | undefined {
    return this.#outage?.message;
  }

  /** Fails at once while the store is down, and otherwise within one time-out. Any failure marks it down. */
  run = <T>(command: () => Promise<T>): Promise<T> => {
    if (this.#outage) return Promise.reject(this.#outage);
    // A command whose caller has given up must not be sent when the connection arrives.
    const reply = this.#connecting
      ? this.settled.then(() => (this.#outage ? Promise.reject(this.#outage) : command()))
      : command();
    return withDeadline(reply, this.timeoutMs, this.#markDown);
  };

  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async #firstConnection(): Promise<void> {
    const client = this.#client;
    if (client.status === "end") this.#markDown(new Error("The connection has been closed"));
    else if (client.status !== "ready") {
      const outcome = new Promise((resolve) => {
        for (const event of ["ready", "error", "close", "end"]) client.once(event, resolve);
      });
      // A failure to connect also arrives as an "error" event.
      if (client.status === "wait") client.connect().catch(() => {});
      await withDeadline(outcome, FIRST_CONNECTION_MS).catch(this.#markDown);
    }
    this.#connecting = false;
  }

  readonly #markDown = (error: Error): void => {
    if (this.#outage) return;
    // A fresh error, because ioredis attaches the failed command and its arguments to its own.
    this.#outage = new Error(error.message || (error as NodeJS.ErrnoException).code || error.name);
    for (const listener of this.#listeners) listener(false, this.reason);
    void this.#probeUntilUp();
  };

  async #probeUntilUp(): Promise<void> {
    if (this.#probing || this.isUp) return;
    this.#probing = true;
    let passes = 0;
    while (passes < PROBES_TO_RECOVER && this.#client.status !== "end") {
      await new Promise((resolve) => setTimeout(resolve, PROBE_EVERY_MS).unref());
      passes = (await this.#probe()) ? passes + 1 : 0;
    }
    this.#probing = false;
    if (passes < PROBES_TO_RECOVER) return;
    this.#outage = undefined;
    for (const listener of this.#listeners) listener(true);
  }

  /** Waits out a late reply, so that probes do not pile up behind a frozen server. */
  async #probe(): Promise<boolean> {
    if (this.#client.status !== "ready") return false;
    const reply = this.#client.eval(PROBE_SCRIPT, 1, `${KEY_PREFIX}probe`);
    const [timely] = await Promise.allSettled([
      withDeadline(reply, this.timeoutMs),
      withDeadline(reply, FIRST_CONNECTION_MS),
    ]);
    return timely.status === "fulfilled";
  }
}

const healthByClient = processWide("store-health.1", () => new WeakMap<Redis, StoreHealth>());

export function healthOf(client: Redis): StoreHealth {
  const health = healthByClient.get(client) ?? new StoreHealth(client);
  healthByClient.set(client, health);
  return health;
}

export function withDeadline<T>(
  reply: Promise<T>,
  ms: number,
  onFailure?: (error: Error) => void,
): Promise<T> {
  return new Promise((resolve, reject) => {
    let done = false;
    const fail = (error: Error) => {
      if (done) return;
      done = true;
      clearTimeout(timer);
      onFailure?.(error);
      reject(error);
    };
    // Timers run before sockets are read, and the reply may already be waiting.
    const giveUp = () => setImmediate(() => fail(new Error(`No reply within ${ms} ms`)));
    const startedAt = performance.now();
    // A timer that is very late shows a stall of this process, in which the command may not even have been sent.
    let timer = setTimeout(() => {
      if (performance.now() - startedAt < 2 * ms) giveUp();
      else timer = setTimeout(giveUp, ms);
    }, ms);
    reply.then((value) => {
      done = true;
      clearTimeout(timer);
      resolve(value);
    }, fail);
  });
}
