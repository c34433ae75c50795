/** What the agent knows of the write-ahead log, judged and put in words. Times are in milliseconds since 1970. */
import { roughly } from "../text.ts";
import type { Span } from "./pieces.ts";

/** One try may fail in a restart. */
const FAILING_MS = 60_000;
const BEHIND_MS = 120_000;
/** A gap is healed within seconds for a small database, and must still last long enough for an alert. */
const GAP_MS = 15 * 60_000;

interface Failing {
  readonly text: string;
  readonly since: number;
}

export interface WalReport {
  readonly onHost: readonly Span[];
  /** When the log went on after its last gap. */
  readonly gapAt?: number | undefined;
  readonly failure?: Failing | undefined;
  readonly repository?:
    | {
        readonly spans: readonly Span[];
        /** When it last had all of the host's log. */
        readonly caughtUpAt: number;
        readonly failure?: Failing | undefined;
        readonly warning?: string | undefined;
      }
    | undefined;
}

export interface WalStatus {
  /** The moments that `restore --at` can bring back. */
  readonly onHost: readonly { readonly from: string; readonly to: string }[];
  readonly inRepository: WalStatus["onHost"] | null;
  readonly problems: readonly string[];
  readonly warning: string | null;
}

/** As `--at` takes it. */
export const moment = (ms: number) =>
  new Date(ms)
    .toISOString()
    .replace("T", " ")
    .replace(/(\.000)?Z$/, "");

/** Rounded inwards, so that both ends can be restored. */
export function describeSpans(spans: readonly Span[]): string {
  const describe = ({ from, to }: Span) => {
    const [first, last] = [Math.ceil(from / 1000) * 1000, Math.floor(to / 1000) * 1000];
    return first <= last ? `${moment(first)} to ${moment(last)}` : moment(to);
  };
  return spans.map(describe).join(", and after a gap ") || "nothing yet";
}

function* problemsOf({ onHost, gapAt, failure, repository }: WalReport, now: number): Generator<string> {
  const lasting = (failing?: Failing) =>
    failing && now > failing.since + FAILING_MS ? failing.text : undefined;
  if (lasting(failure)) yield `Postgres's write-ahead log is not being kept. ${lasting(failure)}`;
  if (gapAt) {
    const isHealed = onHost.some(({ to }) => to > gapAt);
    if (!isHealed || now < gapAt + GAP_MS)
      yield `Postgres's write-ahead log has a gap before ${moment(gapAt - (gapAt % 1000))} UTC, as Postgres wrote more than it keeps for the agent. No moment in it can be restored. A new base backup ${isHealed ? "has been" : "is being"} taken.`;
  }
  if (repository && now > repository.caughtUpAt + BEHIND_MS)
    yield `The repository lacks the last ${roughly(now - repository.caughtUpAt)} of Postgres's commits, which a lost host would cost. ${repository.failure?.text ?? repository.warning ?? "The upload is slower than Postgres writes."}`;
  else if (lasting(repository?.failure))
    yield `Postgres's write-ahead log cannot be kept in the repository. ${lasting(repository?.failure)}`;
}

export function walStatus(report: WalReport, now: number): WalStatus {
  const iso = (spans: readonly Span[]) =>
    spans.map(({ from, to }) => ({ from: new Date(from).toISOString(), to: new Date(to).toISOString() }));
  return {
    onHost: iso(report.onHost),
    inRepository: report.repository ? iso(report.repository.spans) : null,
    problems: [...problemsOf(report, now)],
    warning: report.repository?.warning ?? null,
  };
}

export function describeWal({ onHost, inRepository, warning }: WalStatus): string[] {
  const describe = (spans: WalStatus["onHost"]) =>
    describeSpans(spans.map(({ from, to }) => ({ from: Date.parse(from), to: Date.parse(to) })));
  const offSite = inRepository ? `; in the repository, ${describe(inRepository)}` : "";
  return [`Point in time (UTC): on the host, ${describe(onHost)}${offSite}`, ...(warning ? [warning] : [])];
}
