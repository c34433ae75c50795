import { readdirSync, readFileSync } from "node:fs";

/** The unit of the times in /proc/PID/stat. */
export const TICKS_PER_SECOND = 100;

/** Every process of the machine. Its `ticks` include those of the children that it has waited for. */
export function readProcesses() {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    try {
      const [, name, rest] = /\((.*)\) (.*)/s.exec(readFileSync(`/proc/${pid}/stat`, "utf8"));
      const fields = rest.split(" ").map(Number);
      const residentKb = /^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0;
      return {
        pid: Number(pid),
        parent: fields[1],
        name,
        commandLine: readFileSync(`/proc/${pid}/cmdline`, "utf8"),
        ticks: sum(fields.slice(11, 15)),
        residentBytes: residentKb * 1024,
      };
    } catch {
      // It ended after the listing.
      return [];
    }
  });
}

export const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** Of a process and all below it, those that have ended too. */
export function cpuSecondsUnder(root) {
  const all = readProcesses();
  const ticksOf = ({ pid, ticks }) => ticks + sum(all.filter(({ parent }) => parent === pid).map(ticksOf));
  return ticksOf(all.find(({ pid }) => pid === root)) / TICKS_PER_SECOND;
}
