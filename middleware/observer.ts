import type { Check, Verdict } from "./store/meter.ts";

/** What the gate and the store tell the metrics. The calls are on the hot path, and never throw. */
export interface Observer {
  /** Once for each request that was decided, wherever that was done. */
  decided(checks: readonly Check[], verdict: Verdict): void;
  /** Once for each request from an address that is denied or banned. */
  denied(rule: "deny" | "ban"): void;
  /** Once for each `take`, `reserve` and `acquire`. */
  asked(checks: readonly Check[], verdict: Verdict): void;
  /** Below zero for what is given back. */
  spent(rule: string, amount: number): void;
  /** Once for each decision call to Valkey, whether it was answered or failed. */
  storeCalled(milliseconds: number): void;
}
