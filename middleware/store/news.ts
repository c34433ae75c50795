import type { Redis } from "ioredis";
import { LEDGER_KEY } from "./scripts.ts";

/** Valkey tells a connection that has turned tracking on about FLUSHALL here. */
const FLUSHES = "__redis__:invalidate";

/** A key with the length of its new block, or 0 if one was lifted, and the limit that it reached. */
export type NewsItem = readonly [key: string, waitMs: number, limit: number];

export function newsChannel({ options }: Redis): string {
  return `${options.keyPrefix ?? ""}${LEDGER_KEY}:${options.db ?? 0}`;
}

export interface Audience {
  /** Also called when the news starts again, or Valkey is emptied: anything may have been missed. */
  hearsNews(hasNews: boolean): void;
  hear(key: string, waitMs: number, limit: number): void;
}

/**
 * Hears of bans, and of blocks that other replicas start or lift, so that this one can refuse without asking Valkey.
 * A subscriber needs a connection of its own, which is open only while the main one is. Returns how to stop.
 */
export function followNews(client: Redis, audiences: readonly Audience[]): () => void {
  const hearsNews = (hasNews: boolean) => {
    for (const audience of audiences) audience.hearsNews(hasNews);
  };
  let listener: Redis | undefined;

  function hangUp(): void {
    listener?.disconnect();
    listener = undefined;
    hearsNews(false);
  }

  function hear(channel: string, message: string): void {
    if (channel === FLUSHES) {
      hearsNews(true);
      return;
    }
    const prefixLength = client.options.keyPrefix?.length ?? 0;
    try {
      for (const [key, waitMs, limit] of JSON.parse(message) as NewsItem[]) {
        for (const audience of audiences)
          audience.hear(key.slice(prefixLength), Number(waitMs), Number(limit));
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
      if (listener === own) hearsNews(true);
    };
    // Without news, blocks are simply confirmed more often. The main connection reports outages.
    own.on("error", () => {});
    own.on("ready", () => subscribe().catch(() => {}));
    own.on("close", () => listener === own && hearsNews(false));
    own.on("message", hear);
  }

  client.on("ready", listen).on("close", hangUp);
  if (client.status === "ready") listen();
  return () => {
    client.off("ready", listen).off("close", hangUp);
    hangUp();
  };
}
