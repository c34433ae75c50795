import { isIPv4, isIPv6 } from "node:net";
import ipaddr from "ipaddr.js";

/** An address in its one canonical spelling. */
export interface Address {
  readonly text: string;
  /** What it is counted under: an IPv4 address itself, or an IPv6 address's /64. Holds no colon. */
  readonly subject: string;
}

export type Range = [ipaddr.IPv4 | ipaddr.IPv6, number];

/** Node's checks come first because ipaddr.js also accepts forms such as `010.1`, whose value is disputed. */
export function parseAddress(text: string): Address | undefined {
  if (isIPv4(text)) return { text, subject: text };
  const bare = text.replace(/^\[(.*)\]$/, "$1").replace(/%[\w.-]+$/, "");
  if (!isIPv6(bare)) return undefined;
  const address = ipaddr.IPv6.parse(bare);
  if (address.isIPv4MappedAddress()) return parseAddress(address.toIPv4Address().toString());
  const network = address.parts.slice(0, 4).map((part) => part.toString(16));
  return { text: address.toString(), subject: network.join("-") };
}

export function parseRange(text: string): Range | undefined {
  const [, host = "", prefix] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text.trim()) ?? [];
  const address = parseAddress(host);
  if (!address) return undefined;
  const width = isIPv4(address.text) ? 32 : 128;
  const mappedBits = width === 32 && !isIPv4(host) ? 96 : 0;
  const bits = prefix === undefined ? width : Number(prefix) - mappedBits;
  return bits >= 0 && bits <= width ? [ipaddr.parse(address.text), bits] : undefined;
}

/** One spelling for each range. An IPv6 address stands for its /64, as it does in every rule. */
export function bannedRange(text: string): string | undefined {
  const [address, given] = parseRange(text) ?? [];
  if (!address) return undefined;
  const isV4 = address.kind() === "ipv4";
  const bits = isV4 || text.includes("/") ? given : 64;
  const network = (isV4 ? ipaddr.IPv4 : ipaddr.IPv6).networkAddressFromCIDR(`${address}/${bits}`);
  return isV4 && bits === 32 ? `${network}` : `${network}/${bits}`;
}

export class AddressList {
  readonly #ranges: Range[];

  constructor(entries: readonly string[]) {
    this.#ranges = entries.map(parseRange).filter((range) => range !== undefined);
  }

  get isEmpty(): boolean {
    return this.#ranges.length === 0;
  }

  includes(address: Address | undefined): boolean {
    if (!address || this.isEmpty) return false;
    const parsed = ipaddr.parse(address.text);
    return this.#ranges.some((range) => range[0].kind() === parsed.kind() && parsed.match(range));
  }
}
