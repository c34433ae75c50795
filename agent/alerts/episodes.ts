/** Turns what each round of checks finds into one message when a problem begins, and one when it ends. */
import { CHECKS, type Problem } from "../health/checks.ts";

export const ROUND_SECONDS = 15;
const DEFAULT_FOR_SECONDS = 60;
/** A problem has ended once it has not been seen for this long, so one that comes and goes is one episode. */
const CLEAR_SECONDS = 120;
/** One that returns within this long of its end must stay away as long again. */
const RELAPSE_SECONDS = 600;

/** One problem, from when it was first seen. Times are in seconds since 1970. */
export interface Episode {
  readonly check: string;
  readonly subject?: string | undefined;
  readonly text: string;
  readonly command?: readonly string[] | undefined;
  readonly since: number;
  readonly lastSeen: number;
  /** In the rounds that count towards its alert. */
  readonly seenSeconds: number;
  readonly state: "pending" | "firing" | "resolved";
  readonly isRelapse: boolean;
}

/** By the problem's ID. */
export type Episodes = Readonly<Record<string, Episode>>;

export interface Round {
  readonly now: number;
  readonly problems: readonly Problem[];
  /** A deploy, a restore or maintenance is going on. */
  readonly isPlanned: boolean;
  /** A new agent has yet to hear from every container, so a problem that it does not see may not have ended. */
  readonly isWarmingUp: boolean;
}

/** Returns the episodes after a round, and those that have begun to fire or been resolved in it. */
export function advance(before: Episodes, round: Round): { episodes: Episodes; changed: Episode[] } {
  const found = Map.groupBy(round.problems, ({ id }) => id);
  const after = [...new Set([...Object.keys(before), ...found.keys()])].flatMap((id) => {
    const [episode, problems] = [before[id], found.get(id)];
    const next = problems
      ? whenSeen(id, episode, problems, round)
      : whenUnseen(id, episode as Episode, round);
    return next ? [[id, next] as const] : [];
  });
  const changed = after.filter(([id, { state }]) => state !== "pending" && state !== before[id]?.state);
  return { episodes: Object.fromEntries(after), changed: changed.map(([, episode]) => episode) };
}

/** While it is planned or has a known cause, a problem neither begins nor ends. */
function isOnHold(id: string, { problems, isPlanned }: Round): boolean {
  const check = CHECKS.find(({ name }) => id.startsWith(`${name}:`));
  if (isPlanned && check?.mayBePlanned) return true;
  return problems.some(({ explains = [] }) => explains.some((start) => id.startsWith(start)));
}

function whenSeen(id: string, episode: Episode | undefined, problems: Problem[], round: Round) {
  const { now } = round;
  const isOpen = episode !== undefined && episode.state !== "resolved";
  if (episode?.state === "firing") return { ...episode, lastSeen: now };
  if (isOnHold(id, round)) return isOpen ? undefined : episode;
  const { check, subject, command } = problems[0] as Problem;
  const seenSeconds = (isOpen ? episode.seenSeconds : 0) + ROUND_SECONDS;
  return {
    check: check.name,
    subject,
    text: problems.map(({ text }) => text).join(" "),
    command,
    since: isOpen ? episode.since : now,
    lastSeen: now,
    seenSeconds,
    state: seenSeconds >= (check.forSeconds ?? DEFAULT_FOR_SECONDS) ? "firing" : "pending",
    isRelapse: isOpen ? episode.isRelapse : episode !== undefined,
  } satisfies Episode;
}

function whenUnseen(id: string, episode: Episode, round: Round): Episode | undefined {
  const absence = round.now - episode.lastSeen;
  if (episode.state === "pending") return absence < CLEAR_SECONDS ? episode : undefined;
  const clearSeconds = episode.isRelapse ? RELAPSE_SECONDS : CLEAR_SECONDS;
  if (episode.state === "resolved") return absence < clearSeconds + RELAPSE_SECONDS ? episode : undefined;
  const hasEnded = absence >= clearSeconds && !round.isWarmingUp && !isOnHold(id, round);
  return hasEnded ? { ...episode, state: "resolved" } : episode;
}
