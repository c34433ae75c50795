import type { Redis } from "ioredis";
import type { Config } from "../config.ts";
import type { Reporter } from "../events.ts";
import type { LimiterOptions } from "../options.ts";
import { processWide } from "../process-wide.ts";
import { milliseconds } from "../settings/duration.ts";
import { followBans } from "./ban-events.ts";
import { Bans } from "./bans.ts";
import { subscribeToBlockEvents } from "./block-events.ts";
import { connectValkey } from "./connection.ts";
import { FallbackStore } from "./fallback.ts";
import { healthOf, type StoreHealth } from "./health.ts";
import { Inspector } from "./inspect.ts";
import { Leases } from "./leases.ts";
import type { RuleStore } from "./meter.ts";
import { MemoryStore } from "./process/memory.ts";
import { Mirror } from "./process/mirror.ts";
import { Revocations } from "./revocations.ts";
import { ValkeyStore } from "./valkey.ts";

const MEGABYTE = 1024 * 1024;
/** Failed look-ups are counted apart, in this share of the process's cap. */
const LOOKUP_SHARE = 1 / 8;

export interface Stores extends Pick<Inspector, "usage" | "reset"> {
  readonly rules: RuleStore;
  readonly lookups: MemoryStore;
  readonly revocations: Revocations;
  readonly leases: Leases;
  readonly bans: Bans;
  readonly client: Redis | undefined;
  readonly ready: Promise<void>;
  close(): Promise<void>;
}

export function openStores(options: LimiterOptions, config: Config, report: Reporter): Stores {
  const { state } = config.limits;
  const processBytes = state.processMegabytes * MEGABYTE;
  const ruleBytes = processBytes * (1 - LOOKUP_SHARE);
  const lookups = new MemoryStore(processBytes - ruleBytes, config.now);
  const onFull = () => report({ type: "state-full", store: "process" });
  const client = options.client ?? connectValkey({ env: config.env, timeout: options.timeout });
  const revocations = new Revocations(client, config.now);
  const bans = new Bans(client, config.now);

  if (!client) {
    const survivors = options.clock ? new Map<string, MemoryStore>() : storesThatSurviveReload();
    const identity = config.hash("limits", JSON.stringify(config.limits));
    const rules = survivors.get(identity) ?? new MemoryStore(ruleBytes, config.now);
    rules.onFull = onFull;
    survivors.set(identity, rules);
    const { usage, reset } = new Inspector([rules, lookups]);
    const leases = new Leases(rules);
    const close = async () => {
      survivors.delete(identity);
      await leases.close();
    };
    return {
      rules,
      lookups,
      revocations,
      leases,
      bans,
      usage,
      reset,
      client,
      ready: Promise.resolve(),
      close,
    };
  }

  const health = healthOf(client);
  if (options.timeout) health.timeoutMs = milliseconds(options.timeout);
  const onChange = (up: boolean, reason = "") =>
    report(up ? { type: "store-up" } : { type: "store-down", reason });
  if (!health.isUp) onChange(false, health.reason);
  const unsubscribe = health.subscribe(onChange);
  const mirror = new Mirror(ruleBytes, config.now);
  const { memory, blocks } = mirror;
  memory.onFull = onFull;
  const valkey = new ValkeyStore(client, {
    capBytes: state.valkeyMegabytes * MEGABYTE,
    clock: options.clock && config.now,
    run: timedRun(health, config),
    onFull: () => report({ type: "state-full", store: "valkey" }),
  });
  const { usage, reset } = new Inspector([memory, lookups], { client, valkey, blocks });
  const banEvents = followBans(bans);
  const unsubscribeFromBlocks = subscribeToBlockEvents(client, [blocks, banEvents]);
  const rules = new FallbackStore(client, valkey, mirror);
  const leases = new Leases(rules);
  const stopCatchingUp = health.subscribe((isUp) => {
    if (!isUp) return;
    void rules.writeBack();
    leases.renew();
  });
  return {
    rules,
    leases,
    bans,
    lookups,
    revocations,
    usage,
    reset,
    client,
    ready: health.settled.then(async () => void (await bans.sync())),
    async close() {
      unsubscribe();
      stopCatchingUp();
      banEvents.close();
      await Promise.all([leases.close(), rules.writeBack()]);
      revocations.close();
      unsubscribeFromBlocks();
      if (!options.client) client.disconnect();
    },
  };
}

function timedRun(health: StoreHealth, { observer }: Config): StoreHealth["run"] {
  if (!observer) return health.run;
  return (command) => {
    if (!health.isUp) return health.run(command);
    const start = performance.now();
    return health.run(command).finally(() => observer.storeCalled(performance.now() - start));
  };
}

/** A dev server evaluates modules again on each edit, and keeps only `globalThis`. */
function storesThatSurviveReload(): Map<string, MemoryStore> {
  return processWide("memory-stores.2", () => new Map());
}
