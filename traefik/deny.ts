/** Traefik has no deny list, so a router's rule matches the denied addresses. */
import ipaddr from "ipaddr.js";

/** Stands for the list in a deployed rule. Written out, the list would not fit in a step's input. */
export const IS_DENIED = "Denied()";

/** So few are tried one by one. */
const FEW = 8;

interface Range {
  readonly text: string;
  /** Its prefix, as a string of 0 and 1. */
  readonly bits: string;
  readonly width: number;
}

/**
 * `ranges` are addresses and CIDR ranges in canonical form. Every request is tried against the rule, and Traefik parses
 * the client's address anew for each range. So the ranges are nested under the prefixes that they share.
 */
export function deniedRule(ranges: readonly string[]): string {
  const sorted = ranges.map(rangeOf).sort((a, b) => Number(a.bits > b.bits) - Number(a.bits < b.bits));
  const families = [32, 128].map((width) => sorted.filter((range) => range.width === width));
  return anyOf(families.filter((family) => family.length > 0).map(nested));
}

function rangeOf(text: string): Range {
  const [address = "", length] = text.split("/");
  const bytes = ipaddr.parse(address).toByteArray();
  const all = bytes.map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return { text, bits: all.slice(0, Number(length ?? all.length)), width: all.length };
}

const clientIn = (range: string) => `ClientIP(\`${range}\`)`;
const anyOf = (rules: readonly string[]) => `(${rules.join(" || ")})`;

function nested(sorted: readonly Range[]): string {
  if (sorted.length <= FEW) return anyOf(sorted.map(({ text }) => clientIn(text)));
  const [first, last] = [sorted[0], sorted.at(-1)] as [Range, Range];
  const shared = [...first.bits].findIndex((bit, index) => bit !== last.bits[index]);
  // The first holds all the others.
  if (shared === -1) return clientIn(first.text);
  const halves = ["0", "1"].map((bit) => nested(sorted.filter(({ bits }) => bits[shared] === bit)));
  const bytes = first.bits.slice(0, shared).padEnd(first.width, "0").match(/.{8}/g) ?? [];
  const network = ipaddr.fromByteArray(bytes.map((byte) => Number.parseInt(byte, 2)));
  return `(${clientIn(`${network}/${shared}`)} && ${anyOf(halves)})`;
}
