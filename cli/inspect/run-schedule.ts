/** Asks a schedule's scheduler for a run, and follows it in the log. So the run outlasts a lost connection. */
import { randomUUID } from "node:crypto";
import { pipeline } from "node:stream/promises";
import { OUTCOMES, type Outcome, SCRATCH_PREFIX } from "../../stacks/schedules/scheduler.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { exec } from "../host/engine/exec.ts";
import { logReader } from "../host/engine/log-lines.ts";
import type { Host } from "../host/host.ts";
import { readSchedules } from "../host/schedules/records.ts";
import type { Scheduler } from "../host/schedules/schedulers.ts";
import { secretsOf } from "../host/secrets.ts";
import { Failure } from "../terminal/failure.ts";
import { masker } from "../terminal/mask.ts";
import { type OutputOptions, report } from "../terminal/report.ts";
import { printable } from "../terminal/text.ts";
import { howItEnded } from "./status/schedules.ts";

/** A request that is not taken is withdrawn, or it would start a run when nobody expects one. */
const ASK = `b=$0 request=$1; : >"$request" || exit
for try in $($b seq 300); do [ -e "$request" ] || exit 0; $b sleep 0.1; done
! $b rm "$request" 2>/dev/null`;

const ENDED = new RegExp(`^(${OUTCOMES.join("|")}) after (\\d+) s, with exit code (\\d+)$`);
const KEPT_LINES = 1000;

interface Result {
  readonly outcome: Outcome;
  readonly seconds: number | null;
  readonly exitCode: number | null;
}

export async function runSchedule(host: Host, typed: string, options: OutputOptions): Promise<void> {
  const { scheduler, records } = await findSchedule(host, typed);
  const { name, container } = scheduler;
  const { id } = host.environment;
  const mask = masker(await secretsOf(container, host.environment));
  const run = randomUUID().slice(0, 8);
  const ask = [BUSYBOX, "sh", "-c", ASK, BUSYBOX, `${SCRATCH_PREFIX}-run.${run}`];
  if ((await exec(container, ask, { timeoutMs: 60_000 })).code !== 0) {
    throw new Failure(`${scheduler.unit} did not take the request. "firsthop status ${id}" may say why.`);
  }

  const output: string[] = [];
  const result = await follow(scheduler, run, records.now, {
    started: () => console.error(`Running ${name}. It goes on if you stop watching.`),
    line(text) {
      if (!options.json) console.log(printable(mask(text)));
      else if (output.push(mask(text)) > KEPT_LINES) output.shift();
    },
  });
  if (!result) {
    throw new Failure(
      `The log of ${scheduler.unit} ended before the run did. "firsthop status ${id}" says what became of it.`,
    );
  }
  const found = result.outcome !== "succeeded";
  const text = `${name} ${howItEnded(name, result)} (${result.seconds} s).`;
  report(options, { data: { schedule: name, ...result, output: output.join("\n") }, text, found });
}

async function findSchedule(host: Host, typed: string) {
  const { id, schedules } = host.environment;
  const all = await readSchedules(host);
  const wanted = typed.trim().toLowerCase();
  const found = [wanted, wanted.replace(/^schedule-/, "")].flatMap((name) =>
    all.filter(({ scheduler }) => scheduler.name === name),
  )[0];
  if (found?.scheduler.isRunning) return found;
  if (found)
    throw new Failure(`${found.scheduler.unit} is not running. Run "firsthop drift ${id} --repair".`);
  if (Object.hasOwn(schedules, wanted))
    throw new Failure(`The schedule ${wanted} is not on the host. Run "firsthop deploy ${id}" first.`);
  const names = all.map(({ scheduler }) => scheduler.name);
  const choices = names.length > 0 ? `Use one of: ${names.join(", ")}.` : "Add it to schedules, and deploy.";
  throw new Failure(`${id} has no schedule ${JSON.stringify(typed)}. ${choices}`);
}

/** Undefined if the log ends first. */
async function follow(
  { name, container }: Scheduler,
  run: string,
  since: number,
  on: { started(): void; line(text: string): void },
): Promise<Result | undefined> {
  const log = await container.logs({ stdout: true, stderr: true, timestamps: true, follow: true, since });
  const { promise, resolve, reject } = Promise.withResolvers<Result | undefined>();
  let isMine = false;
  // The scheduler writes a line break before its last notice, so an empty line waits for the next.
  let hasEmptyLine = false;
  const reader = logReader(({ text }) => {
    const [, before = text, about, notice = ""] =
      /^(.*)firsthop: run ([0-9a-f]{8}) ((?:started|was refused|.* with exit code).*)$/s.exec(text) ?? [];
    const [, outcome, seconds, exitCode] = (about === run && ENDED.exec(notice)) || [];
    if (outcome) {
      isMine = false;
      resolve({ outcome: outcome as Outcome, seconds: Number(seconds), exitCode: Number(exitCode) });
    } else if (about === run && notice === "started") {
      isMine = true;
      on.started();
    } else if (about === run) reject(new Failure(`A run of ${name} ${notice}. Nothing was started.`));
    else if (isMine) {
      if (hasEmptyLine) on.line("");
      hasEmptyLine = text === "";
      if (before) on.line(before);
    }
  });
  const ended = () => resolve(undefined);
  pipeline(log, reader).then(ended, ended);
  return promise;
}
