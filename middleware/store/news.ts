import type { Redis } from "ioredis";
import type { KnownBlocks } from "./process/known-blocks.ts";
import { LEDGER_KEY } from "./scripts.ts";

/** Valkey tells a connection that has turned tracking on about FLUSHALL here. */
const FLUSHES = "__redis__:invalidate";

/** A key with the length of its new block, or 0 if one was lifted, and the limit that it reached. */
export type NewsItem = readonly [key: string, waitMs: number, limit: number];

export function newsChannel({ options }: Redis): string {
  return `${options.keyPrefix ?? ""}${LEDGER_KEY}:${options.db ?? 0}`;
}

/**
 * Hears of blocks that other replicas start or lift, so that this one can refuse without asking Valkey.
 * A subscriber needs a connection of its own, which is open only while the main one is. Returns how to stop.
 */
export function followNews(client: Redis, blocks: KnownBlocks): () => void {
  let listener: Redis | undefined;

  function hangUp(): void {
    listener?.disconnect();
    listener = undefined;
    blocks.hearsNews(false);
  }

  function hear(channel: string, message: string): void {
    if (channel === FLUSHES) {
      blocks.hearsNews(true);
      return;
    }
    const prefixLength = client.options.keyPrefix?.length ?? 0;
    try {
      for (const [key, waitMs, limit] of JSON.parse(message) as NewsItem[]) {
        blocks.hear(key.slice(prefixLength), Number(waitMs), Number(limit));
      }
    } catch {
      // Anyone on this Valkey can publish. What is not news is no reason to stop the app.
    }
  }

  function listen(): void {
    hangUp();
    const own = client.duplicate({ lazyConnect: false, autoResubscribe: false });
    listener = own;
    const subscribe = async () => {
      await own.call("CLIENT", "TRACKING", "ON", "REDIRECT", await own.client("ID"));
      await own.subscribe(newsChannel(client), FLUSHES);
      if (listener === own) blocks.hearsNews(true);
    };
    // Without news, blocks are simply confirmed more often. The main connection reports outages.
    own.on("error", () => {});
    own.on("ready", () => subscribe().catch(() => {}));
    own.on("close", () => listener === own && blocks.hearsNews(false));
    own.on("message", hear);
  }

  client.on("ready", listen).on("close", hangUp);
  if (client.status === "ready") listen();
  return () => {
    client.off("ready", listen).off("close", hangUp);
    hangUp();
  };
}
