import type { Check, Meter } from "../meter.ts";
import type { Reserve } from "./reserve.ts";
import type { Entry } from "./table.ts";

/** What a process has counted for one key. Each kind does what its file in ../lua/ does. */
export interface Tally<Kind extends Meter = Meter> extends Entry {
  readonly share: Reserve;
  /** Until then it holds hits or failures that Valkey never saw. */
  unsharedUntil: number;
  /** Hits in the window, holders or failures, as of the last `room`. */
  readonly used: number;
  /** The cost that would fit now. Call it before the others. */
  room(meter: Kind, now: number): number;
  /** Until `cost` would fit or, if it does, until the oldest hit leaves. */
  wait(meter: Kind, cost: number, now: number): number;
  charge(check: Check<Kind>, now: number, mayGrow: boolean): void;
  refund(check: Check<Kind>, chargedAt: number): void;
}

/** The object, its key, its place in the table and an array's spare capacity. */
export const TALLY_BYTES = 400;
