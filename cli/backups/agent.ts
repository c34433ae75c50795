/** How the commands reach the agent: the deployed one, or a copy of it that lasts for one command. */
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import type Docker from "dockerode";
import { CUT_SHORT, type Report } from "../../agent/backups/report.ts";
import { STATE } from "../../agent/backups/state.ts";
import { now } from "../../agent/clock.ts";
import { AGENT_COMMAND, PATHS } from "../../agent/config.ts";
import { masker } from "../../agent/mask.ts";
import type { Answer } from "../../agent/server.ts";
import { agentKind } from "../../stacks/components/agent.ts";
import type { ProgramSource } from "../../stacks/steps.ts";
import { unlessMissing } from "../host/engine/connect.ts";
import { listContainers, nameOf } from "../host/engine/containers.ts";
import { type ExecOptions, exec } from "../host/engine/exec.ts";
import { ensureImage } from "../host/engine/images.ts";
import { getFiles } from "../host/engine/tar.ts";
import { type Task, withTask } from "../host/engine/task.ts";
import type { Host } from "../host/host.ts";
import { secretsOf } from "../host/secrets.ts";
import { Failure } from "../terminal/failure.ts";
import { installAgent } from "./install.ts";

/** The agent gives a webhook 10 s. */
const ANSWER_MS = 15_000;

export function notScheduled({ environment: { id, backups } }: Host): Failure {
  return new Failure(
    backups
      ? `The agent of ${id}, which takes its backups, is not on the host. Run "firsthop deploy ${id}" first.`
      : `${id} has no scheduled backups. Set backups in its description, and deploy.`,
  );
}

/** A swarm keeps the containers of ended tasks, so the running one comes first. */
export async function deployedAgent({ runtime, owner }: Pick<Host, "runtime" | "owner">) {
  const all = await listContainers(runtime.docker, owner, (role) => role === agentKind.role);
  const found = all.find(({ State }) => State === "running") ?? all[0];
  return (
    found && {
      name: nameOf(found),
      container: runtime.docker.getContainer(found.Id),
      isRunning: found.State === "running",
    }
  );
}

/** `onLine` gets a run's output. Secrets are masked in both. */
export async function askAgent(
  host: Host,
  agent: Docker.Container,
  words: readonly string[],
  onLine?: (line: string) => void,
): Promise<Answer> {
  const mask = masker(await secretsOf(agent, host.environment));
  const stdout = new PassThrough();
  let answer: Answer | undefined;
  createInterface(stdout).on("line", (text) => {
    const message = JSON.parse(text);
    if (message.now) answer = message;
    else onLine?.(mask(message.line));
  });
  const { stderr } = await exec(agent, [...AGENT_COMMAND, "ask", ...words], {
    stdout,
    timeoutMs: onLine ? Infinity : ANSWER_MS,
  });
  if (!answer)
    throw new Failure(
      `The agent did not answer to the end (${stderr.trim() || "it stopped"}). "firsthop status ${host.environment.id}" says what became of it.`,
    );
  return { ...answer, report: answer.report && masked(answer.report, mask) };
}

/** Undefined where no agent is deployed. One that does not answer has its last report on its volume. */
export async function readReport(
  host: Host,
  question: "report" | "facts" = "report",
): Promise<Answer | undefined> {
  const agent = await deployedAgent(host);
  if (!agent) return undefined;
  const live = agent.isRunning && (await askAgent(host, agent.container, [question]).catch(() => undefined));
  if (live) return live;
  const [saved] = (await unlessMissing(getFiles(agent.container, STATE.report))) ?? [];
  if (!saved) return undefined;
  const report: Report = masked(
    JSON.parse(saved.toString()),
    masker(await secretsOf(agent.container, host.environment)),
  );
  const wasCutShort = report.runningSince && !agent.isRunning;
  return {
    now: now(),
    report: wasCutShort ? { ...report, runningSince: undefined, failure: CUT_SHORT } : report,
  };
}

function masked(report: Report, mask: (text: string) => string): Report {
  return JSON.parse(JSON.stringify(report), (_, value) => (typeof value === "string" ? mask(value) : value));
}

/** A container with this firsthop's own bundle, in which `runAgent` runs its commands. */
export async function withAgentCopy<T>(
  host: Host,
  { programs = [], mounts = [], ...needs }: Partial<Task> & { readonly programs?: readonly ProgramSource[] },
  act: (agent: Docker.Container) => Promise<T>,
): Promise<T> {
  const { docker } = host.runtime;
  const { image } = host.environment.agent;
  await Promise.all([image, ...programs.map((each) => each.image)].map((each) => ensureImage(docker, each)));
  const task = {
    image,
    user: "0:0",
    memoryMb: 512,
    tmpfs: { "/tmp": "mode=1777" },
    ...needs,
    mounts: [{ volume: "", target: PATHS.programs }, ...mounts],
  };
  return withTask(docker, host, task, async (agent) => {
    await installAgent(docker, host, agent, programs);
    return act(agent);
  });
}

/** Returns the command's output, or throws its complaint. */
export async function runAgent(
  agent: Docker.Container,
  words: readonly string[],
  options?: ExecOptions,
): Promise<string> {
  const { code, stdout, stderr } = await exec(agent, [...AGENT_COMMAND, ...words], {
    timeoutMs: Infinity,
    ...options,
  });
  if (code !== 0) throw new Failure(stderr.trim() || `The agent exited with ${code}.`);
  return stdout;
}
