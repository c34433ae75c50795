const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
type Unit = keyof typeof UNIT_MS;

/** A length of time, such as `"250ms"`, `"10s"`, `"15m"`, `"1h"` or `"30d"`. */
export type Duration = `${number}${Unit}` | `${number} ${Unit}`;

/** Whole milliseconds, at least 1; undefined for anything that is not a duration. */
export function parseDuration(value: unknown): number | undefined {
  if (typeof value !== "string") return undefined;
  const match = /^(\d+(?:\.\d+)?) *(ms|s|m|h|d)$/.exec(value.trim().toLowerCase());
  if (!match) return undefined;
  const ms = Math.round(Number(match[1]) * UNIT_MS[match[2] as Unit]);
  return ms >= 1 && Number.isSafeInteger(ms) ? ms : undefined;
}

/** For a duration that has already been checked. */
export function milliseconds(value: Duration): number {
  const ms = parseDuration(value);
  if (ms === undefined) throw new TypeError(`${value} is not a duration`);
  return ms;
}
