import type { Redis } from "ioredis";
import { type Batch, Batcher } from "./batcher.ts";
import { type Check, EXCEEDED, type Meter, type Store, type Verdict } from "./meter.ts";
import { DECIDE_SCRIPT, LEDGER_KEY, meterFields } from "./script.ts";

const COMMAND = "firsthopDecide1";
/** The script's input has four numbers before the first meter, and Lua counts from 1. */
const FIRST_METER_AT = 5;

type ScriptedClient = Redis & { [COMMAND](args: readonly string[]): Promise<number[]> };

export interface ValkeyStoreOptions {
  readonly capBytes: number;
  /** Replaces Valkey's clock. */
  readonly clock?: (() => number) | undefined;
  /** Wraps each round trip. */
  readonly run?: <T>(command: () => Promise<T>) => Promise<T>;
  readonly onFull?: () => void;
}

/** Has the script decide, many requests to a call. */
export class ValkeyStore implements Store {
  readonly #client: ScriptedClient;
  readonly #options: ValkeyStoreOptions;
  readonly #batcher = new Batcher((batch) => this.decideAll(batch));

  constructor(client: Redis, options: ValkeyStoreOptions) {
    client.defineCommand(COMMAND, { lua: DECIDE_SCRIPT });
    this.#client = client as ScriptedClient;
    this.#options = options;
  }

  decide(checks: readonly Check[]): Promise<Verdict> {
    return this.#batcher.decide(checks);
  }

  async decideAll(batch: Batch): Promise<Verdict[]> {
    const send = () => this.#send(batch);
    const reply = await (this.#options.run?.(send) ?? send());
    // A connection with `stringNumbers` set returns strings.
    if (Number(reply[0]) === 1) this.#options.onFull?.();
    let at = 1;
    return batch.map((checks) => {
      const left = new Array<number>(checks.length);
      const waitMs = new Array<number>(checks.length);
      let admitted = true;
      for (let index = 0; index < checks.length; index++) {
        left[index] = Number(reply[at++]);
        waitMs[index] = Number(reply[at++]);
        if (left[index] === EXCEEDED && !checks[index]?.meter.shadow) admitted = false;
      }
      return { admitted, left, waitMs };
    });
  }

  #send(batch: Batch): Promise<number[]> {
    const args = ["", LEDGER_KEY];
    for (const checks of batch) for (const { key } of checks) args.push(key);
    args[0] = String(args.length - 1);
    const { clock, capBytes } = this.#options;
    args.push(`[${clock?.() ?? -1},${capBytes},${this.#client.options.db ?? 0},${encodePlan(batch)}]`);
    return this.#client[COMMAND](args);
  }
}

function encodePlan(batch: Batch): string {
  const meters: Meter[] = [];
  const positions: number[] = [];
  let end = FIRST_METER_AT;
  let fields = "";
  let plan = "";
  for (let first = 0, next = 1; first < batch.length; first = next++) {
    const checks = batch[first] as readonly Check[];
    while (next < batch.length && haveSameMeters(checks, batch[next] as readonly Check[])) next++;
    plan += `,${next - first},${checks.length}`;
    for (const { meter } of checks) {
      if (!meters.includes(meter)) {
        const { text, length } = encodeMeter(meter);
        meters.push(meter);
        positions.push(end);
        end += length;
        fields += text;
      }
      plan += `,${positions[meters.indexOf(meter)]}`;
    }
  }
  return end + fields + plan;
}

function haveSameMeters(one: readonly Check[], other: readonly Check[]): boolean {
  return one.length === other.length && one.every(({ meter }, index) => meter === other[index]?.meter);
}

const encodedMeters = new WeakMap<Meter, { text: string; length: number }>();

function encodeMeter(meter: Meter): { text: string; length: number } {
  let encoded = encodedMeters.get(meter);
  if (encoded === undefined) {
    const fields = meterFields(meter);
    encoded = { text: `,${fields}`, length: fields.length };
    encodedMeters.set(meter, encoded);
  }
  return encoded;
}
