/** This machine's running processes. Windows has neither /proc nor ps, so none is found there. */
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

export interface RunningProcess {
  readonly pid: number;
  readonly parent: number;
  /** Tells it from a later process with the same number. */
  readonly started: string;
  readonly commandLine: string;
}

/** Slim images have no ps, and macOS has no /proc. */
export const findProcess = existsSync("/proc/self/stat") ? fromProc : fromPs;

export function* ancestors(): Generator<RunningProcess> {
  for (let each = findProcess(process.ppid); each; each = findProcess(each.parent)) yield each;
}

export function fromProc(pid: number): RunningProcess | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const [state, parent, ...rest] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const commandLine = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim();
    return state === "Z"
      ? undefined
      : { pid, parent: Number(parent), started: String(rest[17]), commandLine };
  } catch {
    return undefined;
  }
}

export function fromPs(pid: number): RunningProcess | undefined {
  if (pid === 0) return undefined;
  const { stdout } = spawnSync("ps", ["-ww", "-o", "state=,ppid=,lstart=,args=", "-p", String(pid)], {
    encoding: "utf8",
    env: { ...process.env, LC_ALL: "C", TZ: "UTC" },
  });
  const [, parent, started, commandLine] = /^\s*[^Z\s]\S* +(\d+) +(.*? \d{4}) +(.*)/.exec(stdout ?? "") ?? [];
  if (!started || !commandLine) return undefined;
  return { pid, parent: Number(parent), started: started.replace(/\W/g, ""), commandLine };
}

/** This also works where processes cannot be listed. In a container with no init, a killed one may stay a zombie for good. */
export function isRunning(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0) && (findProcess !== fromProc || fromProc(pid) !== undefined);
  } catch {
    return false;
  }
}
