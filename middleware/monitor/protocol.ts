/** What the command line and a replica's limiter say to each other, on the container's loopback. */
import type { Limits } from "../settings/types.ts";

/** The digit is the protocol's version. */
export const OPERATOR_PATH = "/operator/1";
export const OPERATOR_HEADER = "x-firsthop-operator";

export const SUBJECT_KINDS = ["ip", "email", "username", "phone", "user", "key"] as const;

export interface Subject {
  readonly kind: (typeof SUBJECT_KINDS)[number];
  readonly value: string;
}

export type Question =
  { readonly action: "state" } | { readonly action: "usage" | "reset"; readonly subject: Subject };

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
  readonly windowMs: number;
  /** Zero unless the next request would be over the limit. */
  readonly waitMs: number;
  readonly shadow: boolean;
}

export interface Answer extends StoreState {
  readonly limits: Limits;
  /** The subject's budgets that are in use; for a reset, as they were before it. */
  readonly budgets?: readonly Budget[];
  /** Whether the read or the reset reached every place where counts are kept. */
  readonly complete?: boolean;
}
