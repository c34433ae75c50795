import type { Redis } from "ioredis";
import type { Batch } from "./batcher.ts";
import type { Change, ChargedAt, Check, Count, Verdict } from "./meter.ts";
import { ScriptInput, Scripts } from "./scripts.ts";

export interface ValkeyStoreOptions {
  readonly capBytes: number;
  /** Replaces Valkey's clock. */
  readonly clock?: (() => number) | undefined;
  /** Wraps each round trip that writes. */
  readonly run?: <T>(command: () => Promise<T>) => Promise<T>;
  readonly onFull?: () => void;
}

/** The counters that all replicas share. A connection with `stringNumbers` set replies in strings. */
export class ValkeyStore {
  readonly #scripts: Scripts;
  readonly #run: NonNullable<ValkeyStoreOptions["run"]>;
  readonly #onFull: ValkeyStoreOptions["onFull"];

  constructor(client: Redis, { capBytes, clock, run = (command) => command(), onFull }: ValkeyStoreOptions) {
    this.#scripts = new Scripts(client, capBytes, clock);
    this.#run = run;
    this.#onFull = onFull;
  }

  /** `mirroredAt` is the time under which this process will record the same hits. */
  async decideAll(batch: Batch, mirroredAt?: number): Promise<Verdict[]> {
    const reply = await this.#run(() => {
      const input = new ScriptInput();
      return this.#scripts.run("decide", input, `"runs":[${encodeRuns(batch, input)}]`);
    });
    const chargedAt = { valkey: Number(reply[0]), process: mirroredAt };
    if (Number(reply[1]) === 1) this.#onFull?.();
    let at = 2;
    return batch.map((checks) => {
      const left = new Array<number>(checks.length);
      const waitMs = new Array<number>(checks.length);
      let admitted = true;
      for (let index = 0; index < checks.length; index++) {
        const room = Number(reply[at++]);
        left[index] = room;
        waitMs[index] = Number(reply[at++]);
        if (room < 0 && !checks[index]?.meter.shadow) admitted = false;
      }
      return { admitted, left, waitMs, chargedAt };
    });
  }

  /** Gives, for each change, the failures so far or 0. */
  async settle(changes: readonly Change[], { valkey = 0 }: ChargedAt): Promise<number[]> {
    const input = new ScriptInput();
    const checks = changes.map(({ kind, check, ...rest }) => ({
      ...described(check, input),
      ...rest,
      change: kind,
    }));
    const fields = `"chargedAt":${valkey},"checks":${JSON.stringify(checks)}`;
    return (await this.#run(() => this.#scripts.run("settle", input, fields))).map(Number);
  }

  async count(checks: readonly Check[]): Promise<Count[]> {
    const input = new ScriptInput();
    const fields = `"checks":${JSON.stringify(checks.map((check) => described(check, input)))}`;
    const reply = (await this.#scripts.run("count", input, fields)) as unknown[][];
    return reply.map(([used, waitMs]) => ({ used: Number(used), waitMs: Number(waitMs) }));
  }
}

function described(check: Check, input: ScriptInput): object {
  input.addKey(check);
  return {
    meter: input.indexOf(check.meter),
    cost: check.cost,
    holder: check.holder,
    receipt: check.receipt,
  };
}

/** Requests in a row that differ only in their keys are described once. */
function encodeRuns(batch: Batch, input: ScriptInput): string {
  for (const checks of batch) for (const check of checks) input.addKey(check);
  const runs: string[] = [];
  for (let first = 0, next = 1; first < batch.length; first = next++) {
    const checks = batch[first] as readonly Check[];
    while (next < batch.length && areAlike(checks, batch[next] as readonly Check[])) next++;
    const each = checks.map(({ meter, cost, holder, receipt }) =>
      holder || receipt
        ? JSON.stringify({ meter: input.indexOf(meter), cost, holder, receipt })
        : `{"meter":${input.indexOf(meter)},"cost":${cost}}`,
    );
    runs.push(`{"count":${next - first},"checks":[${each.join()}]}`);
  }
  return runs.join();
}

function areAlike(one: readonly Check[], other: readonly Check[]): boolean {
  return (
    one.length === other.length &&
    one.every(
      ({ meter, cost, holder, receipt }, index) =>
        !holder &&
        meter === other[index]?.meter &&
        cost === other[index].cost &&
        receipt === other[index].receipt,
    )
  );
}
