import type { Redis } from "ioredis";
import type { Config } from "../config.ts";
import type { Reporter } from "../events.ts";
import type { LimiterOptions } from "../options.ts";
import { milliseconds } from "../settings/duration.ts";
import { connectValkey } from "./connection.ts";
import { healthOf } from "./health.ts";
import { InsuredStore } from "./insured.ts";
import { MemoryStore } from "./memory.ts";
import type { Store } from "./meter.ts";

const MEGABYTE = 1024 * 1024;
/** Failed look-ups are counted apart, in this share of the process's cap. */
const LOOKUP_SHARE = 1 / 8;
const SURVIVORS = Symbol.for("firsthop.memory-stores.1");

export interface Stores {
  readonly rules: Store;
  readonly lookups: MemoryStore;
  readonly client: Redis | undefined;
  readonly ready: Promise<void>;
  close(): void;
}

export function openStores(options: LimiterOptions, config: Config, report: Reporter): Stores {
  const { state } = config.limits;
  const inMemory = (share: number) => new MemoryStore(state.processMegabytes * MEGABYTE * share, config.now);
  const lookups = inMemory(LOOKUP_SHARE);
  const onFull = () => report({ type: "state-full", store: "process" });
  const client = options.client ?? connectValkey({ env: config.env, timeout: options.timeout });

  if (!client) {
    const survivors = options.clock ? new Map<string, MemoryStore>() : storesThatSurviveReload();
    const identity = config.hash("limits", JSON.stringify(config.limits));
    const rules = survivors.get(identity) ?? inMemory(1 - LOOKUP_SHARE);
    rules.onFull = onFull;
    survivors.set(identity, rules);
    return { rules, lookups, client, ready: Promise.resolve(), close: () => survivors.delete(identity) };
  }

  const health = healthOf(client);
  if (options.timeout) health.timeoutMs = milliseconds(options.timeout);
  const onChange = (up: boolean, reason = "") =>
    report(up ? { type: "store-up" } : { type: "store-down", reason });
  if (!health.isUp) onChange(false, health.reason);
  const unsubscribe = health.subscribe(onChange);
  const memory = inMemory(1 - LOOKUP_SHARE);
  memory.onFull = onFull;
  const clock = options.clock && config.now;
  return {
    rules: new InsuredStore({ client, memory, capBytes: state.valkeyMegabytes * MEGABYTE, clock, report }),
    lookups,
    client,
    ready: health.settled,
    close() {
      unsubscribe();
      if (!options.client) client.disconnect();
    },
  };
}

/** A dev server evaluates modules again on each edit, and keeps only `globalThis`. */
function storesThatSurviveReload(): Map<string, MemoryStore> {
  const holder = globalThis as { [SURVIVORS]?: Map<string, MemoryStore> };
  holder[SURVIVORS] ??= new Map();
  return holder[SURVIVORS];
}
