/** What an environment with no visitors costs its host. */

import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { containers, IMAGES } from "../../support/lab.ts";
import { STACK, withDeployment } from "../support/deployed.ts";
import { readProcesses, sum, TICKS_PER_SECOND } from "../support/processes.ts";

const TARGET_PERCENT = 5;
const AGENT_TARGET_MB = 100;
const SECONDS = 60;
/** For the work that follows a start, such as Node's compiling, to end. */
const SETTLE_SECONDS = 20;

const DESCRIPTION = {
  app: { replicas: 2 },
  backups: { cron: "0 0 29 2 *", image: IMAGES.restic },
  schedules: { digest: { cron: "0 0 29 2 *", command: ["node", "--version"] } },
};

/** The processes of this lab alone, by the row that they count in. Another lab may be running beside it. */
function readParts(running) {
  const engineFolder = `${dirname(new URL(process.env.DOCKER_HOST).pathname)}/`;
  const processes = readProcesses();
  const byPid = new Map(processes.map((each) => [each.pid, each]));
  function partOf(each) {
    if (!each) return undefined;
    const container = running.find(({ State }) => State.Pid === each.pid);
    if (container) return container.Config.Labels["firsthop.role"];
    if (each.commandLine.includes(engineFolder)) {
      if (each.name === "dockerd" || each.name === "containerd") return each.name;
      // A shim waits for runc and for each command that runc starts, so their time ends up as the shim's.
      if (each.name.startsWith("containerd-shim")) return "shims, runc and health checks";
    }
    return partOf(byPid.get(each.parent));
  }
  const parts = Map.groupBy(processes, partOf);
  parts.delete(undefined);
  return parts;
}

export function measure() {
  return withDeployment(8460, DESCRIPTION, async () => {
    await sleep(SETTLE_SECONDS * 1000);
    const running = await containers(`firsthop-${STACK}`);
    const before = readParts(running);
    const started = performance.now();
    await sleep(SECONDS * 1000);
    const after = readParts(running);
    const seconds = (performance.now() - started) / 1000;

    const total = (parts, part, field) => sum((parts.get(part) ?? []).map((each) => each[field]));
    const shares = [...after.keys()].map((part) => {
      const ticks = total(after, part, "ticks") - total(before, part, "ticks");
      return { part, percent: (100 * ticks) / TICKS_PER_SECOND / seconds };
    });
    const percent = sum(shares.map((share) => share.percent));
    const agentMb = total(after, "agent", "residentBytes") / 1e6;
    return {
      targets: [
        {
          measure: `CPU of Docker and ${running.length} idle containers, over ${SECONDS} s`,
          result: `${percent.toFixed(1)}% of a core`,
          target: `at most ${TARGET_PERCENT}%`,
          met: percent <= TARGET_PERCENT,
        },
        {
          measure: "Resident memory of the agent",
          result: after.has("agent") ? `${agentMb.toFixed(0)} MB` : "no agent ran",
          target: `at most ${AGENT_TARGET_MB} MB`,
          met: after.has("agent") && agentMb <= AGENT_TARGET_MB,
        },
      ],
      tables: [
        [
          ["Part", "% of a core"],
          ...shares
            .sort((a, b) => b.percent - a.percent)
            .map((share) => [share.part, share.percent.toFixed(2)]),
        ],
      ],
    };
  });
}
