const UNIT_BYTES = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 };
type Unit = keyof typeof UNIT_BYTES;

/** A number of bytes, such as `"64kb"`, `"25mb"` or `"2gb"`. Each unit is 1024 of the one before. */
export type Size = `${number}${Unit}` | `${number} ${Unit}`;

/** Whole bytes; NaN for anything that is not a size. */
export function bytesOf(value: unknown): number {
  const match = typeof value === "string" && /^(\d+(?:\.\d+)?)\s*([kmg]?b)$/.exec(value.trim().toLowerCase());
  return match ? Math.floor(Number(match[1]) * UNIT_BYTES[match[2] as Unit]) : Number.NaN;
}
