/** An engine gives each network a whole pool, and has about 30. An environment takes one block of a pool instead. */
import type Docker from "dockerode";

export interface Range {
  readonly start: number;
  readonly prefix: number;
}

/** As `docker info` has them. */
export interface Pools {
  readonly Base: string;
  readonly Size: number;
}

const BLOCK_PREFIX = 21;
const SLOT_PREFIX = 24;
/** Each network's place in its block. Deployed networks are where this says. */
const SLOTS = {
  public: 0,
  app: 1,
  data: 2,
  metrics: 3,
  outbound: 4,
  accessories: 5,
  trial: 6,
  reservation: 7,
};

/** What an engine uses when it reports none. */
const DEFAULT_POOLS: readonly Pools[] = [
  { Base: "172.16.0.0/12", Size: 16 },
  { Base: "192.168.0.0/16", Size: 20 },
];

const sizeOf = (prefix: number) => 2 ** (32 - prefix);
const around = (address: number, prefix: number) => ({ start: address - (address % sizeOf(prefix)), prefix });

/** None for IPv6. */
export function rangesIn(subnets: readonly (string | undefined)[]): Range[] {
  return subnets.flatMap((subnet = "") => {
    const [, address, prefix] = /^([\d.]+)\/(\d+)$/.exec(subnet) ?? [];
    return address
      ? [around(Buffer.from(address.split(".").map(Number)).readUInt32BE(), Number(prefix))]
      : [];
  });
}

export function rangesOf({ IPAM }: Docker.NetworkInspectInfo): Range[] {
  return rangesIn((IPAM?.Config ?? []).map(({ Subnet }) => Subnet));
}

export function overlap(one: Range, other: Range): boolean {
  return one.start < other.start + sizeOf(other.prefix) && other.start < one.start + sizeOf(one.prefix);
}

export function slotOf({ start }: Range, key: keyof typeof SLOTS): string {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(start + SLOTS[key] * sizeOf(SLOT_PREFIX));
  return `${bytes.join(".")}/${SLOT_PREFIX}`;
}

/** None of a pool that is smaller than a block. */
export function blocksOf({ start, prefix }: Range): Range[] {
  const length = prefix > BLOCK_PREFIX ? 0 : 2 ** (BLOCK_PREFIX - prefix);
  return Array.from({ length }, (_, index) => around(start + index * sizeOf(BLOCK_PREFIX), BLOCK_PREFIX));
}

/** The block and the pool that a network was cut from. Undefined if it has a whole pool, or is in none. */
export function originOf(network: Range, configured?: readonly Pools[] | null) {
  const pools = configured?.length ? configured : DEFAULT_POOLS;
  const size = pools.find(({ Base }) => rangesIn([Base]).some((base) => overlap(base, network)))?.Size;
  if (network.prefix !== SLOT_PREFIX || !size || size > BLOCK_PREFIX) return undefined;
  return { block: around(network.start, BLOCK_PREFIX), pool: around(network.start, size) };
}

/** Of the text of `ip route`. A VPN's halves of the default route cover everything, and so mean nothing. */
export function routesIn(table: string): Range[] {
  const targets = table.match(/^([a-z]+ )?\d+(\.\d+){3}(\/\d+)?/gm) ?? [];
  const subnets = targets.map((each) => each.replace(/^[a-z]+ /, "").replace(/^[\d.]+$/, "$&/32"));
  return rangesIn(subnets).filter(({ prefix }) => prefix >= 8);
}
