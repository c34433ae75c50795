import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import type { Family } from "./exposition.ts";

/** However often it is scraped, a process asks Valkey no more than this. */
const FRESH_MS = 1000;
const PATIENCE_MS = 500;

/** The fields of a reply to INFO. */
function parseInfo(reply: string): Record<string, string | undefined> {
  return Object.fromEntries([...reply.matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]));
}

/** What Valkey compares with `maxmemory`, and that limit, which is 0 if there is none. */
function memoryOf(info: ReturnType<typeof parseInfo>): { usedBytes: number; maxBytes: number } {
  return {
    usedBytes: Number(info.used_memory) - Number(info.mem_not_counted_for_evict ?? 0),
    maxBytes: Number(info.maxmemory ?? 0),
  };
}

/** A scraper cannot reach Valkey, so the limiter reports on it. Empty while Valkey does not answer. */
export function valkeyMemory(client: Redis | undefined): () => Promise<Family[]> {
  let latest: { askedAt: number; families: Promise<Family[]> } | undefined;
  return async () => {
    if (client?.status !== "ready") return [];
    if (!latest || performance.now() - latest.askedAt > FRESH_MS) {
      const answer = client.info("memory").then(gauges, () => []);
      const families = Promise.race([answer, sleep(PATIENCE_MS, [], { ref: false })]);
      latest = { askedAt: performance.now(), families };
    }
    return latest.families;
  };
}

function gauges(reply: string): Family[] {
  const { usedBytes, maxBytes } = memoryOf(parseInfo(reply));
  return [
    {
      name: "firsthop_valkey_memory_used_bytes",
      type: "gauge",
      help: "Memory that counts towards Valkey's limit.",
      samples: [{ value: usedBytes }],
    },
    {
      name: "firsthop_valkey_memory_max_bytes",
      type: "gauge",
      help: "Valkey's maxmemory, or 0 if it has none.",
      samples: [{ value: maxBytes }],
    },
  ];
}
