/** What the containers and the site are busy with, measured over the same second or two. */
import type Docker from "dockerode";
import type { Counts, Traffic } from "../../../agent/health/facts.ts";
import { minus, trafficOver } from "../../../agent/health/traffic.ts";
import type { Host } from "../../host/host.ts";
import { readCounters } from "../../watch/counters.ts";

export interface Usage {
  /** Of one core. */
  readonly cpuPercent: number;
  readonly memoryBytes: number;
  readonly memoryLimitBytes: number;
}

/** The engine takes two samples, a second apart. Undefined for a container that ends meanwhile. */
export async function usageOf(container: Docker.Container): Promise<Usage | undefined> {
  const stats = await container.stats({ stream: false }).catch(() => undefined);
  if (!stats?.memory_stats.stats) return undefined;
  const { cpu_stats: after, precpu_stats: before, memory_stats: memory } = stats;
  const nanoseconds = (Date.parse(stats.read) - Date.parse(stats.preread)) * 1e6;
  // As report-vitals.sh counts it. `anon` is cgroup v2's name, and `rss` is v1's.
  const { anon = 0, rss = 0, shmem = 0 } = memory.stats as unknown as Record<string, number>;
  return {
    cpuPercent: (100 * (after.cpu_usage.total_usage - before.cpu_usage.total_usage)) / nanoseconds,
    memoryBytes: anon + rss + shmem,
    memoryLimitBytes: memory.limit,
  };
}

/** The site's requests at the edge while `meanwhile` runs, and since the edge started. */
export async function countingRequests(
  { owner }: Host,
  edge: Docker.Container | undefined,
  meanwhile: Promise<unknown>,
): Promise<{ traffic: Traffic; requestsSinceStart: Counts } | undefined> {
  if (!edge) return undefined;
  const count = async () => (await readCounters(edge, owner)).counts;
  const before = await count();
  const began = performance.now();
  await meanwhile;
  const after = await count();
  const seconds = (performance.now() - began) / 1000;
  return { traffic: trafficOver([{ ...minus(after, before), seconds }]), requestsSinceStart: after };
}
