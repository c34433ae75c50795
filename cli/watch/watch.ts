/** Judges a new release by its errors, while the old one is still there to go back to. */
import { setTimeout as sleep } from "node:timers/promises";
import { describeErrors, minus, plus } from "../../agent/health/traffic.ts";
import { exactly } from "../../agent/text.ts";
import type { Deploy } from "../deploy/deploy.ts";
import { currentSignal } from "../host/engine/abort.ts";
import { readLog, runningEdges } from "../host/engine/containers.ts";
import { reasonOf } from "../terminal/failure.ts";
import { log } from "../terminal/log.ts";
import type { Sides } from "./ask.ts";
import { byFrequency, type FailedRequest, failedRequestsIn, reproduce, withoutTopClient } from "./blame.ts";
import { countedBetween, type Reading, readCounters, saveOffset } from "./counters.ts";
import { baselineOf, judge, type Sample } from "./evidence.ts";
import { whyUnwatched } from "./unwatched.ts";

const POLL_MS = 100;
/** With less traffic than this while the deploy ran, a watch would learn nothing. The agent's own probes are fewer. */
const LEAST_TRAFFIC = { requests: 3, perSecond: 0.25 };
/** A watch ends once no request has come for this long. */
const SILENCE_MS = 5000;
const MOST_REPLAYS = 2;
const MOST_LOG_LINES = 5000;

/** A rollback or a repair puts back what has served before, and whoever runs one needs it to go through. */
export const isJudged = ({ environment, isRepair, isRollback }: Deploy) =>
  Boolean(environment.app?.watch) && !isRollback && !isRepair;

/** As a deploy begins, so that the switch can tell how the serving release is doing just now. */
export async function firstReading({ docker, environment }: Deploy): Promise<Reading | undefined> {
  if (!environment.app || environment.swarm) return undefined;
  try {
    const [edge] = await runningEdges([docker], environment);
    return edge && (await readCounters(edge, environment));
  } catch {
    // The deploy may be about to mend or replace the edge.
    return undefined;
  }
}

export class Watch {
  readonly #deploy: Deploy;
  readonly #sides: Sides;
  /** Just before the switch. */
  readonly #before: Promise<Reading | undefined>;

  constructor(deploy: Deploy, sides: Sides) {
    this.#deploy = deploy;
    this.#sides = sides;
    this.#before = deploy.environment.swarm ? Promise.resolve(undefined) : orUnwatched(this.#read());
  }

  async ready(): Promise<void> {
    await this.#before;
  }

  /** Once the routes have switched. Returns the figures if the release is to be undone. */
  async run(): Promise<string | undefined> {
    const deploy = this.#deploy;
    const [first, before] = await Promise.all([deploy.once(firstReading), this.#before]);
    if (!first || !before || !isJudged(deploy) || whyUnwatched(deploy.environment)) return undefined;
    const recent = countedBetween(first, before);
    const { requests, perSecond } = LEAST_TRAFFIC;
    if (recent.requests < Math.max(requests, perSecond * (before.at - first.at))) return undefined;
    log("Watch the new release", "stage");
    return orUnwatched(this.#watch(baselineOf(minus(before.counts, before.offset), recent)));
  }

  /** Notes where the serving release's own share of the counters begins, for the next deploy. */
  async close(outcome: "kept" | "undone"): Promise<void> {
    const before = await this.#before;
    if (!before) return;
    const save = async () => {
      const offset =
        outcome === "kept" ? before.counts : plus(before.offset, countedBetween(before, await this.#read()));
      await saveOffset(this.#sides.edge, this.#deploy.environment, offset);
    };
    await orUnwatched(save());
  }

  async #watch(old: Sample): Promise<string | undefined> {
    const longestMs = Number(this.#deploy.environment.app?.watch);
    const start = await this.#read();
    const began = performance.now();
    let lastRequest = began;
    let seen: Sample = { requests: 0, errors: 0 };
    let replays = 0;
    const figures = () => `${describeErrors(seen)}, and under the previous release ${describeErrors(old)}.`;
    while (performance.now() < Math.min(began + longestMs, lastRequest + SILENCE_MS)) {
      await sleep(POLL_MS + (performance.now() - began) / 50, undefined, { signal: currentSignal() });
      const counted = countedBetween(start, await this.#read());
      if (counted.requests === seen.requests) continue;
      lastRequest = performance.now();
      seen = counted;
      const verdict = judge(seen, old);
      if (verdict === "fine") break;
      if (verdict !== "worse") continue;

      const failed = await this.#failedSince(start, seen.errors);
      const undone = (...proof: string[]) =>
        [`The new release was undone: ${figures()}`, ...proof, mostFailed(failed)].join("\n");
      const others = withoutTopClient(seen, failed);
      if (judge(others, old) === "worse") return undone();
      // With errors from many clients, a few more requests settle it sooner than a replay would.
      if (others.errors > failed.length / 2) continue;
      if (replays++ < MOST_REPLAYS) {
        const proof = await reproduce(this.#sides, failed);
        if (proof) return undone(proof);
      } else if (judge(others, old) === "fine") {
        log("Those errors are one visitor's, and no page that worked fails when the deploy asks for it.");
        break;
      }
    }
    const until = performance.now() - began >= longestMs ? ` after app.watch (${exactly(longestMs)})` : "";
    log(`The release is kept${until}: ${figures()}`);
    return undefined;
  }

  #read(): Promise<Reading> {
    return readCounters(this.#sides.edge, this.#deploy.environment);
  }

  async #failedSince({ at }: Reading, count: number): Promise<FailedRequest[]> {
    const text = await readLog(this.#sides.edge, { since: at, tail: MOST_LOG_LINES });
    return failedRequestsIn(text, this.#deploy.environment.domains, count);
  }
}

function mostFailed(failed: readonly FailedRequest[]): string {
  const top = byFrequency(failed.map(({ method, path }) => `${method} ${path}`)).slice(0, 3);
  return `Failed most: ${top.map(([request, count]) => `${request} (${count})`).join(", ")}.`;
}

/** A release is not undone because its errors could not be read. */
function orUnwatched<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => {
    if (!currentSignal()?.aborted)
      log(`Warning: the release's errors could not be counted (${reasonOf(error).trim()}).`);
    return undefined;
  });
}
