/** Asks a scheduler for a run, and follows it in the log. So the run outlasts a lost connection. */

import { randomUUID } from "node:crypto";
import { pipeline } from "node:stream/promises";
import { masker } from "../../agent/mask.ts";
import { OUTCOMES, type Outcome } from "../../agent/schedules/records.ts";
import { SCRATCH_PREFIX } from "../../stacks/schedules/scheduler.ts";
import { readScript } from "../../stacks/scripts.ts";
import { BUSYBOX } from "../../stacks/steps.ts";
import { exec } from "../host/engine/exec.ts";
import { logReader } from "../host/engine/log-lines.ts";
import type { Host } from "../host/host.ts";
import { secretsOf } from "../host/secrets.ts";
import { Failure } from "../terminal/failure.ts";
import type { Scheduler } from "./schedulers.ts";

const REQUEST = readScript("cli/schedules/request.sh");

const ENDED = new RegExp(`^(${OUTCOMES.join("|")}) after (\\d+) s, with exit code (\\d+)$`);

type Asked = Pick<Scheduler, "name" | "unit" | "container">;

interface Result {
  readonly outcome: Outcome;
  readonly seconds: number;
  readonly exitCode: number;
}

/** `now` is the host's clock, in seconds. `onLine` gets the run's output, with secrets masked. */
export async function requestRun(
  { environment }: Host,
  scheduler: Asked,
  now: number,
  onLine: (text: string) => void,
): Promise<Result> {
  const { name, unit, container } = scheduler;
  const status = `"firsthop status ${environment.id}"`;
  const mask = masker(await secretsOf(container, environment));
  const run = randomUUID().slice(0, 8);
  const ask = [BUSYBOX, "sh", "-c", REQUEST, "request", BUSYBOX, `${SCRATCH_PREFIX}-run.${run}`];
  if ((await exec(container, ask, { timeoutMs: 60_000 })).code !== 0)
    throw new Failure(`${unit} did not take the request. ${status} may say why.`);

  const result = await follow(scheduler, run, now, {
    started: () => console.error(`Running ${name}. It goes on if you stop watching.`),
    line: (text) => onLine(mask(text)),
  });
  if (result) return result;
  throw new Failure(`The log of ${unit} ended before the run did. ${status} says what became of it.`);
}

/** Undefined if the log ends first. */
async function follow(
  { name, container }: Asked,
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
