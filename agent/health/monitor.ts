/** Runs the checks four times a minute, and hands what they find to the alerts and the metrics. */
import { statSync } from "node:fs";
import { ROUND_SECONDS } from "../alerts/episodes.ts";
import { Notifier } from "../alerts/notifier.ts";
import type { Report } from "../backups/report.ts";
import { now } from "../clock.ts";
import { CHECKS, findProblems } from "./checks.ts";
import { type HealthConfig, PLANNED_WORK } from "./config.ts";
import type { AgentFacts, Facts } from "./facts.ts";
import { Observer } from "./observer.ts";

const ROUNDS_PER_HEARTBEAT = 60 / ROUND_SECONDS;
/** By then every container's health check has had its turn. */
const WARM_UP_SECONDS = 120;

export class Monitor {
  readonly notifier: Notifier;
  readonly #observer: Observer;
  readonly #report: () => Report | undefined;
  #observing: Promise<Facts> | undefined;
  #rounds = 0;

  constructor(config: HealthConfig, report: () => Report | undefined) {
    this.notifier = new Notifier(config);
    this.#observer = new Observer(
      config,
      this.notifier.firing.some(({ check }) => check === "site"),
    );
    this.#report = report;
    // A round that fails sends no heartbeat, so a broken agent is noticed like a dead one.
    const round = () => this.#round().catch((error) => console.error(`The checks failed: ${error.message}`));
    setInterval(round, ROUND_SECONDS * 1000);
    void round();
  }

  /** As of now, for `status`. */
  async facts(): Promise<AgentFacts> {
    const { site, traffic, restarting, undelivered } = await this.#observe();
    return { site, traffic, restarting, undelivered };
  }

  get metrics(): string {
    const name = "firsthop_problems";
    const series = CHECKS.map(({ name: check }) => {
      const count = this.notifier.firing.filter((episode) => episode.check === check).length;
      return `${name}{check="${check}"} ${count}\n`;
    });
    return `# HELP ${name} Problems that have lasted long enough for an alert.\n# TYPE ${name} gauge\n${series.join("")}`;
  }

  async #round(): Promise<void> {
    const round = this.#rounds++;
    const facts = await this.#observe();
    this.notifier.take({
      now: now(),
      problems: findProblems(facts),
      isPlanned: isWorkPlanned() || facts.site?.isInMaintenance === true,
      isWarmingUp: round * ROUND_SECONDS < WARM_UP_SECONDS,
    });
    if (round % ROUNDS_PER_HEARTBEAT === 0) await this.notifier.beatIfWell();
  }

  /** Whoever asks during an observation gets that one. */
  async #observe(): Promise<Facts> {
    this.#observing ??= this.#observer.observe(this.#report(), isWorkPlanned()).finally(() => {
      this.#observing = undefined;
    });
    return { ...(await this.#observing), undelivered: this.notifier.undelivered };
  }
}

function isWorkPlanned(): boolean {
  const touched = statSync(PLANNED_WORK.file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Date.now() - touched < PLANNED_WORK.lastsSeconds * 1000;
}
