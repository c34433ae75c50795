/**
 * The agent has no Docker socket. So each health check of a replica, a worker, a schedule or an accessory that passes
 * writes one line to a named pipe (stacks/health/report-vitals.sh). A container whose lines stop is down.
 */
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { now } from "../clock.ts";
import type { Reporting } from "./config.ts";
import type { ContainerFacts, Expected } from "./facts.ts";

const LINE = /^(\S+) (\d+) (\d+) (\S{1,64}) (\d+) (\d+)$/gm;
/** Any container can write to the pipe, and must not fill the agent's memory. */
const MOST_CONTAINERS = 2000;

export interface Vital {
  readonly group: string;
  readonly hostname: string;
  /** Of its process 1, so it changes at a restart. */
  readonly started: string;
  /** As its own release was described. */
  readonly replicas: number;
  readonly memoryBytes: number;
  readonly memoryLimitBytes: number;
  readonly at: number;
}

export class Vitals {
  readonly #reporting: readonly Reporting[];
  readonly #since = now();
  readonly #latest = new Map<string, Vital>();

  constructor(pipe: string, reporting: readonly Reporting[]) {
    this.#reporting = reporting;
    if (reporting.length === 0) return;
    // Open for writing too, or the stream would end with the first writer. Each line is one write, and so arrives whole.
    const fd = openSync(pipe, constants.O_RDWR | constants.O_NONBLOCK);
    new Socket({ fd, writable: false }).setEncoding("utf8").on("data", (text: string) => this.#take(text));
  }

  /** The containers that have passed a check lately, and how many there should be. */
  read(isBackingUp: boolean): { working: Vital[]; expected: Expected[] } {
    const patience = new Map(
      this.#reporting.map(({ group, intervalSeconds, pauseSeconds }) => [
        group,
        1.5 * intervalSeconds + 10 + (isBackingUp ? pauseSeconds : 0),
      ]),
    );
    const isRecent = (group: string, at: number) => now() - at < (patience.get(group) ?? 0);
    for (const [key, { group, at }] of this.#latest) if (!isRecent(group, at)) this.#latest.delete(key);
    const working = [...this.#latest.values()];
    const expected = this.#reporting
      // A new agent has not heard from them yet.
      .filter(({ group }) => !isRecent(group, this.#since))
      .map(({ group }) => {
        const described = working.filter((each) => each.group === group).map(({ replicas }) => replicas);
        return { group, replicas: described.length > 0 ? Math.min(...described) : 1 };
      });
    return { working, expected };
  }

  #take(text: string): void {
    for (const [, group = "", replicas, memoryMb, hostname = "", started = "", bytes] of text.matchAll(
      LINE,
    )) {
      const key = `${group} ${hostname}`;
      if (this.#latest.size >= MOST_CONTAINERS && !this.#latest.has(key)) continue;
      this.#latest.set(key, {
        group,
        hostname,
        started,
        replicas: Number(replicas),
        memoryBytes: Number(bytes),
        memoryLimitBytes: Number(memoryMb) * 2 ** 20,
        at: now(),
      });
    }
  }
}

export function asContainer({ group, hostname, memoryBytes, memoryLimitBytes }: Vital): ContainerFacts {
  return { ...runningContainer(group), name: `${group} (${hostname})`, memoryBytes, memoryLimitBytes };
}

/** For a server that the agent asks itself. */
export function runningContainer(group: string): ContainerFacts {
  return { name: group, group, state: "running", health: "none", restarts: 0 };
}
