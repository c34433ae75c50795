import type { Redis } from "ioredis";
import type { Config } from "../config.ts";
import type { Reporter } from "../events.ts";
import type { LimiterOptions } from "../options.ts";
import { milliseconds } from "../settings/duration.ts";
import { connectValkey } from "./connection.ts";
import { healthOf } from "./health.ts";
import { Inspector } from "./inspect.ts";
import { InsuredStore } from "./insured.ts";
import { MemoryStore } from "./memory.ts";
import type { RuleStore } from "./meter.ts";
import { followNews } from "./news.ts";

const MEGABYTE = 1024 * 1024;
/** Failed look-ups are counted apart, in this share of the process's cap. */
const LOOKUP_SHARE = 1 / 8;
const SURVIVORS = Symbol.for("firsthop.memory-stores.1");

export interface Stores extends Pick<Inspector, "usage" | "reset"> {
  readonly rules: RuleStore;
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
    const { usage, reset } = new Inspector([rules, lookups]);
    const close = () => survivors.delete(identity);
    return { rules, lookups, usage, reset, client, ready: Promise.resolve(), close };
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
  const { observer } = config;
  const onCall = observer && ((ms: number) => observer.storeCalled(ms));
  const capBytes = state.valkeyMegabytes * MEGABYTE;
  const { usage, reset } = new Inspector([memory, lookups], client, clock);
  const stopFollowing = followNews(client, memory);
  return {
    rules: new InsuredStore({ client, memory, capBytes, clock, report, onCall }),
    lookups,
    usage,
    reset,
    client,
    ready: health.settled,
    close() {
      unsubscribe();
      stopFollowing();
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
