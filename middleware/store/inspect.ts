import type { Redis } from "ioredis";
import { withDeadline } from "./health.ts";
import type { MemoryStore } from "./memory.ts";
import { type Check, type Count, KEY_PREFIX, type Meter } from "./meter.ts";
import { type NewsItem, newsChannel } from "./news.ts";
import { LAYOUT } from "./script.ts";

const REPLY_WITHIN_MS = 1000;
const KEYS_PER_SCAN = 5000;

export interface Selection {
  readonly meter: Meter;
  readonly subject: string;
  /** Also the keys of this account's known devices. */
  readonly withDevices?: boolean;
}

export interface Usage extends Count {
  readonly meter: Meter;
  readonly subject: string;
}

/** Reads and forgets chosen keys, in this process and in Valkey. `shared` is false if Valkey had no part in it. */
export class Inspector {
  readonly #memories: readonly MemoryStore[];
  readonly #client: Redis | undefined;
  readonly #clock: (() => number) | undefined;

  constructor(memories: readonly MemoryStore[], client?: Redis, clock?: () => number) {
    this.#memories = memories;
    this.#client = client;
    this.#clock = clock;
  }

  /** The larger of Valkey's count and this process's. Leaves out unused keys, and charges nothing. */
  usage = async (selections: readonly Selection[]): Promise<{ usage: Usage[]; shared: boolean }> => {
    const { checks, scanned } = await this.#expand(selections);
    const stored = scanned ? await this.#read(checks).catch(() => undefined) : undefined;
    const usage = checks.map((check, index) => {
      const counts = [stored?.[index], ...this.#memories.map((memory) => memory.count(check))];
      return {
        meter: check.meter,
        subject: check.key.slice(check.meter.prefix.length),
        used: Math.max(...counts.map((count) => count?.used ?? 0)),
        waitMs: Math.max(...counts.map((count) => count?.waitMs ?? 0)),
      };
    });
    return { usage: usage.filter(({ used, waitMs }) => used > 0 || waitMs > 0), shared: Boolean(stored) };
  };

  /** Valkey is tried even while it is marked down, because a full one still deletes. */
  reset = async (selections: readonly Selection[]): Promise<{ shared: boolean }> => {
    const { checks, scanned } = await this.#expand(selections);
    const keys = checks.map(({ key }) => key);
    const shared = scanned && (await this.#delete(keys).catch(() => false));
    for (const memory of this.#memories) for (const key of keys) memory.forget(key);
    return { shared };
  };

  async #expand(selections: readonly Selection[]): Promise<{ checks: Check[]; scanned: boolean }> {
    const accounts = new Set(selections.filter((each) => each.withDevices).map(({ subject }) => subject));
    const scans = await Promise.allSettled([...accounts].map((account) => this.#scanDevices(account)));
    const inValkey = scans.flatMap((scan) => (scan.status === "fulfilled" ? scan.value : []));
    const checks = selections.flatMap(({ meter, subject, withDevices }) => {
      const key = meter.prefix + subject;
      const candidates = withDevices ? [inValkey, ...this.#memories.map((memory) => memory.keys())] : [];
      const keys = new Set([key]);
      for (const list of candidates) for (const each of list) if (each.startsWith(`${key}.`)) keys.add(each);
      return [...keys].map((each) => ({ meter, key: each }));
    });
    const isReachable = this.#client?.status === "ready";
    return { checks, scanned: isReachable && scans.every((scan) => scan.status === "fulfilled") };
  }

  async #scanDevices(account: string): Promise<string[]> {
    const client = this.#client;
    if (client?.status !== "ready") return [];
    // ioredis adds its prefix to keys, but not to patterns.
    const { keyPrefix = "" } = client.options;
    const literal = (text: string) => text.replace(/[\\*?[\]]/g, "\\$&");
    const pattern = `${literal(keyPrefix)}${KEY_PREFIX}*:${literal(account)}.*`;
    const found: string[] = [];
    let cursor = "0";
    do {
      const [next, keys] = await soon(client.scan(cursor, "MATCH", pattern, "COUNT", KEYS_PER_SCAN));
      found.push(...keys.map((key) => key.slice(keyPrefix.length)));
      cursor = next;
    } while (cursor !== "0");
    return found;
  }

  async #read(checks: readonly Check[]): Promise<(Count | undefined)[]> {
    if (checks.length === 0) return [];
    const client = this.#client as Redis;
    const [[seconds, micros], values] = await soon(
      Promise.all([client.time(), client.mgetBuffer(checks.map(({ key }) => key))]),
    );
    const now = this.#clock?.() ?? Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
    return checks.map(({ meter }, index) => {
      const value = values[index] ?? Buffer.alloc(0);
      return meter.kind === "window" ? readWindow(value, meter, now) : readLock(value, now);
    });
  }

  async #delete(keys: readonly string[]): Promise<boolean> {
    if (keys.length === 0) return true;
    const client = this.#client as Redis;
    await soon(client.del(...keys));
    const news = keys.map((key): NewsItem => [(client.options.keyPrefix ?? "") + key, 0, 0]);
    // Where the channel is forbidden, no replica relies on it.
    await soon(client.publish(newsChannel(client), JSON.stringify(news))).catch(() => {});
    return true;
  }
}

function soon<T>(reply: Promise<T>): Promise<T> {
  return withDeadline(reply, REPLY_WITHIN_MS);
}

function readWindow(log: Buffer, { limit, windowMs }: Meter, now: number): Count | undefined {
  const { head, entry, countsWrapAt } = LAYOUT;
  if (log.length % entry !== head) return undefined;
  const last = log.readUInt32BE(log.length - head);
  let used = 0;
  let waitMs = 0;
  for (let at = 0; at + entry < log.length; at += entry) {
    const fromHereOn = (last - log.readUInt32BE(at) + countsWrapAt) % countsWrapAt;
    const leavesIn = log.readUIntBE(at + head, 6) + windowMs - now;
    if (leavesIn <= 0) continue;
    used ||= fromHereOn;
    if (fromHereOn >= limit) waitMs = leavesIn;
  }
  return { used, waitMs };
}

function readLock(lock: Buffer, now: number): Count | undefined {
  if (lock.length !== LAYOUT.lock || lock.readUIntBE(10, 6) <= now) return undefined;
  return { used: lock.readUInt32BE(0), waitMs: Math.max(0, lock.readUIntBE(4, 6) - now) };
}
