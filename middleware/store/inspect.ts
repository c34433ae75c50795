import type { Redis } from "ioredis";
import { type BlockEvent, eventChannel } from "./block-events.ts";
import { withDeadline } from "./health.ts";
import { type Check, type Count, KEY_PREFIX, type Meter } from "./meter.ts";
import type { KnownBlocks } from "./process/known-blocks.ts";
import type { MemoryStore } from "./process/memory.ts";
import type { ValkeyStore } from "./valkey.ts";

const REPLY_WITHIN_MS = 1000;
const KEYS_PER_SCAN = 5000;

export interface Selection {
  readonly meter: Meter;
  readonly subject: string;
  /** Also the keys under this one's plus ".": an account's known devices, and a budget's receipts. */
  readonly withSubkeys?: boolean;
}

export interface Usage extends Count {
  readonly meter: Meter;
  readonly subject: string;
}

interface Shared {
  readonly client: Redis;
  readonly valkey: ValkeyStore;
  readonly blocks: KnownBlocks;
}

/** Reads and forgets chosen keys, in this process and in Valkey. `shared` is false if Valkey had no part in it. */
export class Inspector {
  readonly #memories: readonly MemoryStore[];
  readonly #shared: Shared | undefined;

  constructor(memories: readonly MemoryStore[], shared?: Shared) {
    this.#memories = memories;
    this.#shared = shared;
  }

  /** The larger of Valkey's count and this process's. Leaves out unused keys, and charges nothing. */
  usage = async (selections: readonly Selection[]): Promise<{ usage: Usage[]; shared: boolean }> => {
    const { checks, scanned } = await this.#expand(selections);
    const stored =
      scanned && this.#shared
        ? await soon(this.#shared.valkey.count(checks)).catch(() => undefined)
        : undefined;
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

  /** Valkey is tried even while it is marked down, because a slow one still deletes. */
  reset = async (selections: readonly Selection[]): Promise<{ shared: boolean }> => {
    const { checks, scanned } = await this.#expand(selections);
    const keys = checks.map(({ key }) => key);
    const shared = scanned && (await this.#delete(keys).catch(() => false));
    for (const memory of this.#memories) for (const key of keys) memory.forget(key);
    for (const key of keys) this.#shared?.blocks.forget(key);
    return { shared };
  };

  async #expand(selections: readonly Selection[]): Promise<{ checks: Check[]; scanned: boolean }> {
    const accounts = new Set(selections.filter((each) => each.withSubkeys).map(({ subject }) => subject));
    const scans = await Promise.allSettled([...accounts].map((account) => this.#scanSubkeys(account)));
    const inValkey = scans.flatMap((scan) => (scan.status === "fulfilled" ? scan.value : []));
    const checks = selections.flatMap(({ meter, subject, withSubkeys }) => {
      const key = meter.prefix + subject;
      const candidates = withSubkeys ? [inValkey, ...this.#memories.map((memory) => memory.keys())] : [];
      const keys = new Set([key]);
      for (const list of candidates) for (const each of list) if (each.startsWith(`${key}.`)) keys.add(each);
      return [...keys].map((each) => ({ meter, key: each, cost: 1 }));
    });
    const isReachable = this.#shared?.client.status === "ready";
    return { checks, scanned: isReachable && scans.every((scan) => scan.status === "fulfilled") };
  }

  async #scanSubkeys(account: string): Promise<string[]> {
    const client = this.#shared?.client;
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

  async #delete(keys: readonly string[]): Promise<boolean> {
    if (keys.length === 0) return true;
    const { client } = this.#shared as Shared;
    // A long log keeps its pages, and a lock its pending attempts, under the key plus "+".
    await soon(client.del(...keys.flatMap((key) => [key, `${key}+`])));
    const events = keys.map((key): BlockEvent => [(client.options.keyPrefix ?? "") + key, 0, 0]);
    // Where the channel is forbidden, no replica relies on it.
    await soon(client.publish(eventChannel(client), JSON.stringify(events))).catch(() => {});
    return true;
  }
}

function soon<T>(reply: Promise<T>): Promise<T> {
  return withDeadline(reply, REPLY_WITHIN_MS);
}
