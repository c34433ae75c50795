/** Why a container's program last ended. Docker clears that at a restart, so it is pieced together. */
import { text } from "node:stream/consumers";
import type Docker from "dockerode";
import { SERVER_WATCHDOG_NOTICE } from "../../../stacks/components/supervised.ts";
import { WATCHDOG_NOTICE } from "../../../stacks/components/watchdog.ts";
import { readLog } from "./containers.ts";

const LAST_SECONDS = 10;
const KILLED = 137;

export interface Exit {
  readonly at: string;
  readonly cause: "watchdog" | "memory" | "killed" | "exit" | "unknown";
  readonly exitCode?: number;
}

export interface Traces {
  readonly state: Pick<
    Docker.ContainerInspectInfo["State"],
    "Status" | "FinishedAt" | "ExitCode" | "OOMKilled"
  >;
  /** The run's last seconds. */
  readonly log: string;
  /** Of those seconds. The engine keeps only its latest 256, which health checks soon use up. */
  readonly events: readonly { Action: string; Actor: { Attributes: { exitCode?: string } } }[];
}

export async function lastExit(docker: Docker, { Id, State }: Docker.ContainerInspectInfo): Promise<Exit> {
  const filters = { container: [Id], event: ["oom" as const, "die" as const] };
  // A deploy may remove the container meanwhile.
  const [log, events] = await Promise.all([
    readLog(docker.getContainer(Id), lastSeconds(State)).catch(() => ""),
    docker.getEvents({ ...lastSeconds(State), filters }).then(text),
  ]);
  const lines = events.split("\n").filter(Boolean);
  return judgeExit({ state: State, log, events: lines.map((line) => JSON.parse(line)) });
}

export async function endedByWatchdog(container: Docker.Container): Promise<boolean> {
  return hasNotice(await readLog(container, lastSeconds((await container.inspect()).State)));
}

function hasNotice(log: string): boolean {
  return [WATCHDOG_NOTICE, SERVER_WATCHDOG_NOTICE].some((notice) => log.includes(notice));
}

export function judgeExit({ state, log, events }: Traces): Exit {
  const at = state.FinishedAt;
  if (hasNotice(log)) return { at, cause: "watchdog" };

  const last = events.findLastIndex(({ Action }) => Action === "die");
  const reported = events[last]?.Actor.Attributes.exitCode;
  const isDown = ["restarting", "exited"].includes(state.Status);
  const exitCode = isDown ? state.ExitCode : reported === undefined ? codeFromInit(log) : Number(reported);
  // The engine may report the two in either order.
  const hadOom = state.OOMKilled || [last - 1, last + 1].some((index) => events[index]?.Action === "oom");
  if ((hadOom && (exitCode ?? KILLED) === KILLED) || /^FATAL ERROR: .*heap out of memory$/m.test(log))
    return { at, cause: "memory" };
  if (exitCode === undefined) return { at, cause: "unknown" };
  return { at, cause: exitCode === KILLED ? "killed" : "exit", exitCode };
}

const SIGNALS: Readonly<Record<string, number>> = {
  "Illegal instruction": 4,
  Aborted: 6,
  "Bus error": 7,
  Killed: 9,
  "Segmentation fault": 11,
  Terminated: 15,
};

/** With TINI_VERBOSITY=2, Docker's init logs how its child ended. */
function codeFromInit(log: string): number | undefined {
  const [, how = ""] = [...log.matchAll(/Main child exited .*\(with \w+ '(.+)'\)$/gm)].at(-1) ?? [];
  if (/^\d+$/.test(how)) return Number(how);
  return Object.hasOwn(SIGNALS, how) ? 128 + Number(SIGNALS[how]) : undefined;
}

/** By the host's clock. They end with the next run's start, if there is one. */
function lastSeconds({ FinishedAt, StartedAt }: Docker.ContainerInspectInfo["State"]) {
  const [finished, started] = [Date.parse(FinishedAt), Date.parse(StartedAt)];
  return { since: finished / 1000 - LAST_SECONDS, until: (Math.max(finished, started) + 1) / 1000 };
}
