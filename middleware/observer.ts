import type { Check, Verdict } from "./store/meter.ts";

/** What the gate and the store tell the metrics. The calls are on the hot path, and never throw. */
export interface Observer {
  /** Once for each request that was decided, wherever that was done. */
  decided(checks: readonly Check[], verdict: Verdict): void;
  /** Once for each request from an address on the deny list. */
  denied(): void;
  /** Once for each decision call to Valkey, whether it was answered or failed. */
  storeCalled(milliseconds: number): void;
}
