import type { Redis } from "ioredis";
import { USAGE_KEY } from "./scripts.ts";

/** Valkey tells a connection that has turned tracking on about FLUSHALL here. */
const FLUSHES = "__redis__:invalidate";

/** A key with the length of its new block, or 0 if one was lifted, and the limit that it reached. */
export type BlockEvent = readonly [key: string, waitMs: number, limit: number];

export function eventChannel({ options }: Redis): string {
  return `${options.keyPrefix ?? ""}${USAGE_KEY}:${options.db ?? 0}`;
}

export interface Subscriber {
  /** Also called when the subscription starts again, or Valkey is emptied: anything may have been missed. */
  setSubscribed(isSubscribed: boolean): void;
  onBlockEvent(key: string, waitMs: number, limit: number): void;
}

/**
 * Subscribes to bans, and to blocks that other replicas start or lift, so that this one can refuse without asking Valkey.
 * A subscriber needs a connection of its own, which is open only while the main one is. Returns how to stop.
 */
export function subscribeToBlockEvents(client: Redis, subscribers: readonly Subscriber[]): () => void {
  const setSubscribed = (isSubscribed: boolean) => {
    for (const subscriber of subscribers) subscriber.setSubscribed(isSubscribed);
  };
  let listener: Redis | undefined;

  function disconnect(): void {
    listener?.disconnect();
    listener = undefined;
    setSubscribed(false);
  }

  function onMessage(channel: string, message: string): void {
    if (channel === FLUSHES) {
      setSubscribed(true);
      return;
    }
    const prefixLength = client.options.keyPrefix?.length ?? 0;
    try {
      for (const [key, waitMs, limit] of JSON.parse(message) as BlockEvent[]) {
        for (const subscriber of subscribers)
          subscriber.onBlockEvent(key.slice(prefixLength), Number(waitMs), Number(limit));
      }
    } catch {
      // Anyone on this Valkey can publish. A malformed message is no reason to stop the app.
    }
  }

  function listen(): void {
    disconnect();
    const own = client.duplicate({ lazyConnect: false, autoResubscribe: false });
    listener = own;
    const subscribe = async () => {
      await own.call("CLIENT", "TRACKING", "ON", "REDIRECT", await own.client("ID"));
      await own.subscribe(eventChannel(client), FLUSHES);
      if (listener === own) setSubscribed(true);
    };
    // Without a subscription, blocks are simply confirmed more often. The main connection reports outages.
    own.on("error", () => {});
    own.on("ready", () => subscribe().catch(() => {}));
    own.on("close", () => listener === own && setSubscribed(false));
    own.on("message", onMessage);
  }

  client.on("ready", listen).on("close", disconnect);
  if (client.status === "ready") listen();
  return () => {
    client.off("ready", listen).off("close", disconnect);
    disconnect();
  };
}
