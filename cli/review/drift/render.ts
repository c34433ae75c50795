import { printable } from "../../terminal/text.ts";
import type { Drift } from "./kinds.ts";
import type { Undeployed } from "./undeployed.ts";

export interface DriftReport {
  readonly environment: string;
  readonly drift: readonly (Omit<Drift, "remedy"> & { readonly repairable: boolean })[];
  readonly undeployed: Undeployed;
  /** Resources of other providers. */
  readonly notInspected: readonly string[];
  /** Replicas on nodes of a swarm that there is no way into. */
  readonly outOfReach: readonly string[];
  /** The steps that a repair took. */
  readonly repaired?: readonly string[];
}

const LONGEST_VALUE = 300;

export function withRemedies(drift: readonly Drift[]): DriftReport["drift"] {
  return drift.map(({ remedy, ...found }) => ({ ...found, repairable: remedy !== "none" }));
}

export function renderDrift(report: DriftReport): string {
  const { environment, drift, undeployed, notInspected, outOfReach, repaired } = report;
  const clipped = (value: string) =>
    value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}…` : value;
  const pending = undeployed.changes.length > 0 ? undeployed.changes : undeployed.addresses;
  const section = (title: string, lines: readonly string[]) =>
    lines.length > 0 ? ["", title, ...lines.map((line) => `  ${line}`)] : [];
  const count =
    drift.length === 0
      ? "no drift"
      : `${drift.length} difference${drift.length === 1 ? "" : "s"} from what was deployed`;
  return [
    `${environment}${repaired?.length ? ", after the repair" : ""}: ${count}`,
    ...drift.flatMap(({ kind, subject, what, expected, actual, repairable }) => [
      `  ${kind} at ${subject}: ${what}${repairable ? "" : " (--repair leaves this to you)"}`,
      `    expected: ${clipped(expected)}`,
      `    actual:   ${clipped(actual)}`,
    ]),
    ...section("Changes in the code that are not deployed (not drift):", pending),
    ...section("The code was not compared:", undeployed.unknown?.split("\n") ?? []),
    ...section(`Not inspected; "firsthop plan ${environment}" covers these:`, notInspected),
    ...section(
      "Judged by their service alone; name their engines in swarm.nodes to look inside:",
      outOfReach,
    ),
  ]
    .map(printable)
    .join("\n");
}
