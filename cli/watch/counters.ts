/** Traefik's count of a site's requests and errors, and how much of it was from before the serving release. */
import type Docker from "dockerode";
import type { Counts } from "../../agent/health/facts.ts";
import { countsIn, metricIn, minus, NO_COUNTS } from "../../agent/health/traffic.ts";
import type { Owner } from "../../stacks/names.ts";
import { EDGE, LOOPBACK } from "../../traefik/layout.ts";
import { prefixOf } from "../../traefik/written.ts";
import { execOrFail } from "../host/engine/exec.ts";

/** In the edge's memory, so it goes when the counters do. */
const offsetFile = ({ name }: Owner) => `/tmp/.firsthop-counted-${name}`;

export interface Reading {
  /** By the host's clock, in seconds. */
  readonly at: number;
  /** When Traefik started, and began to count. */
  readonly started: number;
  readonly counts: Counts;
  /** The part of them that other releases than the serving one answered. */
  readonly offset: Counts;
}

export async function readCounters(edge: Docker.Container, owner: Owner): Promise<Reading> {
  const script = 'date +%s; cat "$0" 2>/dev/null; echo; wget -q -Y off -O - "$1"';
  const command = ["sh", "-c", script, offsetFile(owner), `http://${LOOPBACK}:${EDGE.metricsPort}/metrics`];
  const text = await execOrFail(edge, command, { timeoutMs: 5000 });
  const [at, offset] = text.split("\n", 2);
  return {
    at: Number(at),
    started: metricIn(text, "process_start_time_seconds"),
    counts: countsIn(text, `${prefixOf(owner)}app`),
    offset: offset ? JSON.parse(offset) : NO_COUNTS,
  };
}

export async function saveOffset(edge: Docker.Container, owner: Owner, offset: Counts): Promise<void> {
  await execOrFail(edge, ["sh", "-c", 'printf %s "$1" >"$0"', offsetFile(owner), JSON.stringify(offset)]);
}

export function countedBetween(before: Reading, after: Reading): Counts {
  return before.started === after.started ? minus(after.counts, before.counts) : after.counts;
}
