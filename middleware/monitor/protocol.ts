/** What the command line and a replica's limiter say to each other, on the container's loopback. */
import type { Limits } from "../settings/types.ts";
import type { Ban } from "../store/bans.ts";

/** The digit is the protocol's version. */
export const OPERATOR_PATH = "/operator/1";
export const OPERATOR_HEADER = "x-firsthop-operator";

export const SUBJECT_KINDS = ["ip", "email", "username", "phone", "user", "key", "org"] as const;

export interface Subject {
  readonly kind: (typeof SUBJECT_KINDS)[number];
  readonly value: string;
}

export type Question =
  | { readonly action: "state" | "top" }
  | { readonly action: "usage" | "reset"; readonly subject: Subject }
  | {
      readonly action: "ban";
      readonly range: string;
      readonly forMs: number;
      readonly reason?: string | undefined;
    }
  | { readonly action: "unban"; readonly range: string };

export const TOP_PERIOD_MS = 60_000;
export const LONGEST_REASON = 200;

export interface Refused {
  readonly rule: string;
  /** An address as it is counted, or a keyed hash. */
  readonly subject: string;
  readonly count: number;
  readonly shadow: boolean;
}

export interface StoreState {
  /** `memory` is a limiter that was given no Valkey. */
  readonly store: "shared" | "fallback" | "memory";
  readonly reason?: string | undefined;
}

export interface Budget {
  readonly rule: string;
  /** Which of the rule's budgets, where it has several. */
  readonly part?: string | undefined;
  /** As refusal logs show it. */
  readonly key: string;
  /** For a lockout, failed sign-ins. */
  readonly used: number;
  readonly limit: number;
  /** Zero for things at once. */
  readonly windowMs: number;
  /** Zero unless the next request would be over the limit. */
  readonly waitMs: number;
  readonly shadow: boolean;
}

export interface Answer extends StoreState {
  readonly limits: Limits;
  /** The subject's budgets that are in use; for a reset, as they were before it. */
  readonly budgets?: readonly Budget[];
  /** Those in force. */
  readonly bans: readonly Ban[];
  /** The ban that an `unban` ended. */
  readonly lifted?: Ban | undefined;
  readonly top?: readonly Refused[];
  /** Whether the read or the change reached every place where counts are kept. */
  readonly complete?: boolean;
}
