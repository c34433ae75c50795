/** Gathers the facts from inside the environment, and remembers what the rates need. */
import { readFileSync } from "node:fs";
import { EDGE } from "../../traefik/layout.ts";
import { sql } from "../backups/postgres.ts";
import { CUT_SHORT, type Report } from "../backups/report.ts";
import { backupStatus } from "../backups/status.ts";
import { now } from "../clock.ts";
import { PATHS } from "../config.ts";
import { readRecords } from "../schedules/records.ts";
import { scheduleStatus } from "../schedules/status.ts";
import { type HealthConfig, VITALS_PIPE } from "./config.ts";
import type { Counts, Facts, Interval } from "./facts.ts";
import { hostMemoryIn, ownDisk } from "./host.ts";
import { ACTIVITY_SQL, postgresStatusOf } from "./postgres.ts";
import { addressesOf, certificatesAt, scrape, type Visit, visit } from "./probes.ts";
import { Restarts, type Start } from "./restarts.ts";
import { countsIn, LONGEST_SPAN_SECONDS, metricIn, minus, NO_COUNTS, plus, trafficOver } from "./traffic.ts";
import { askValkey } from "./valkey.ts";
import { asContainer, runningContainer, Vitals } from "./vitals.ts";

/** For each server to answer. */
const PATIENCE_MS = 5000;
const patience = () => AbortSignal.timeout(PATIENCE_MS);

export class Observer {
  readonly #config: HealthConfig;
  readonly #vitals: Vitals;
  readonly #restarts = new Restarts();
  /** By the address that they were read from. */
  #counters = new Map<string, Counts>();
  #countedAt = performance.now();
  /** Newest first. */
  #intervals: Interval[] = [];
  /** The agent's own visits since the counters were read. */
  #ownVisits = NO_COUNTS;
  #hasHomeWorked: boolean;

  constructor(config: HealthConfig, hasHomeWorked: boolean) {
    this.#config = config;
    this.#vitals = new Vitals(`${PATHS.tools}/${VITALS_PIPE}`, config.reporting);
    this.#hasHomeWorked = hasHomeWorked;
  }

  /** Calls must not overlap. `isPlanned` says that a restart just now is no fault. */
  async observe(report: Report | undefined, isPlanned: boolean): Promise<Facts> {
    const { environment, stores, schedules } = this.#config;
    const [{ edges, ...ofEdge }, limiters, valkey, postgres] = await Promise.all([
      this.#askEdge(),
      this.#scrapeLimiters(),
      stores.includes("valkey") ? askValkey(patience()) : undefined,
      stores.includes("postgres") ? askPostgres() : undefined,
    ]);
    const { working, expected } = this.#vitals.read(report?.runningSince !== undefined);
    const starts: Start[] = [
      ...working,
      ...[...edges].map(([hostname, text]) => ({
        group: "edge",
        hostname,
        started: String(metricIn(text, "process_start_time_seconds")),
      })),
      ...(valkey ? [{ group: "valkey", started: valkey.runId }] : []),
      ...(postgres && "startedAt" in postgres ? [{ group: "postgres", started: postgres.startedAt }] : []),
    ];
    const alone = [...limiters].filter(([, text]) => metricIn(text, "firsthop_limiter_fallback") > 0);
    return {
      environment,
      expected,
      containers: [...["edge", ...stores].map(runningContainer), ...working.map(asContainer)],
      onFallback: alone.map(([address]) => `The replica at ${address}`),
      restarting: this.#restarts.judge(starts, now(), isPlanned),
      ...ofEdge,
      traffic: this.#count(new Map([...edges, ...limiters])),
      valkey,
      postgres,
      schedules: schedules.map(readSchedule),
      // A backup that a restart of the agent cut short has not failed while it is being taken again.
      backups:
        report?.runningSince && report.failure === CUT_SHORT
          ? undefined
          : report && backupStatus(report, now()),
      disks: [ownDisk()],
      memory: hostMemoryIn(readFileSync("/proc/meminfo", "utf8")),
    };
  }

  /** A swarm may have several. One of them is enough to ask for the site. */
  async #askEdge() {
    const { edge, domains } = this.#config;
    const addresses = await addressesOf(edge.host);
    const [first] = addresses;
    const [edges, site, certificates = []] = await Promise.all([
      scrape(edge.isOwn ? addresses : [], EDGE.metricsPort, patience()),
      first === undefined ? undefined : this.#visitSite(first),
      first === undefined ? undefined : certificatesAt(first, domains, patience()),
    ]);
    return { edges, site, certificates, isEdgeSilent: edge.isOwn ? edges.size === 0 : first === undefined };
  }

  async #visitSite(address: string): Promise<Facts["site"]> {
    const { site, alerts } = this.#config;
    if (!site) return undefined;
    // A home page may cost money to render, or keep an outside database awake, so it is asked only for alerts.
    const asksHome = alerts !== undefined && site.healthPath !== "/";
    const [health, home] = await Promise.all([
      visit(address, site, site.healthPath, patience()),
      asksHome ? visit(address, site, "/", patience()) : undefined,
    ]);
    this.#hasHomeWorked ||= home !== undefined && home.status < 500;
    for (const each of [health, home]) if (each) this.#ownVisits = plus(this.#ownVisits, countsOf(each));
    return {
      healthPath: site.healthPath,
      status: health?.status ?? null,
      homeStatus: this.#hasHomeWorked ? home?.status : undefined,
      isInMaintenance: health?.isInMaintenance ?? false,
    };
  }

  async #scrapeLimiters(): Promise<Map<string, string>> {
    const { limiters } = this.#config;
    return limiters ? scrape(await addressesOf(limiters.host), limiters.port, patience()) : new Map();
  }

  /** Adds what has been counted since the last reading. A source that is new counts from its next. */
  #count(sources: ReadonlyMap<string, string>): Facts["traffic"] {
    const counters = new Map(
      [...sources].map(([key, text]) => [key, countsIn(text, this.#config.edge.router)]),
    );
    const growth = [...counters]
      .map(([key, counts]) => minus(counts, this.#counters.get(key) ?? counts))
      .reduce(plus, NO_COUNTS);
    const seconds = (performance.now() - this.#countedAt) / 1000;
    let age = 0;
    const visitors = minus(growth, this.#ownVisits);
    // An own visit that failed may be counted only by the next reading, and is then no visitor's error.
    const errors = Math.min(visitors.errors, visitors.requests);
    this.#intervals = [{ ...visitors, errors, seconds }, ...this.#intervals].filter((each) => {
      const isRecent = age < LONGEST_SPAN_SECONDS;
      age += each.seconds;
      return isRecent;
    });
    this.#counters = counters;
    this.#countedAt = performance.now();
    this.#ownVisits = NO_COUNTS;
    return trafficOver(this.#intervals);
  }
}

/** What a visit adds to the counters of the site's router. Maintenance has a router of its own. */
function countsOf({ status, isInMaintenance }: Visit): Counts {
  return isInMaintenance ? NO_COUNTS : { ...NO_COUNTS, requests: 1, errors: Number(status >= 500) };
}

function askPostgres() {
  const signal = patience();
  const answer = sql(ACTIVITY_SQL, signal).catch((error) => {
    throw signal.aborted ? new Error(`no answer within ${PATIENCE_MS / 1000} s`) : error;
  });
  return postgresStatusOf(answer);
}

/** The serving container is the one that counts, and the agent knows neither its age nor its time zone. */
function readSchedule(name: string) {
  const records = readRecords(`${PATHS.schedules}/${name}`);
  const hostname = records.serving?.hostname ?? "";
  return scheduleStatus({ name, cron: "", timeZone: "UTC", hostname, created: 0 }, records);
}
