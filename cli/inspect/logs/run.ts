import { once } from "node:events";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { masker } from "../../../agent/mask.ts";
import { parseDuration } from "../../../middleware/env.ts";
import { LABELS } from "../../../stacks/names.ts";
import { unlessMissing } from "../../host/engine/connect.ts";
import { listContainers, roleOf } from "../../host/engine/containers.ts";
import { justAfter, type LogLine, logReader } from "../../host/engine/log-lines.ts";
import { findRelease, readHistory } from "../../host/history/read.ts";
import type { SavedLine } from "../../host/history/saved-logs.ts";
import { type Host, openHost } from "../../host/host.ts";
import { deployedContainers, isCalled, locate, shortName } from "../../host/locate.ts";
import { secretsOf } from "../../host/secrets.ts";
import { findRoot } from "../../project/app.ts";
import { contextFor, type Project, synthesizeProject } from "../../project/project.ts";
import { Failure } from "../../terminal/failure.ts";
import type { OutputOptions } from "../../terminal/report.ts";
import { printable } from "../../terminal/text.ts";
import { type Range, savedLines } from "./saved.ts";

const DEFAULT_TAIL = 100;
const LOOK_FOR_NEW_MS = 1000;
const EVERYTHING = { stdout: true, stderr: true, timestamps: true } as const;

export interface LogOptions extends OutputOptions {
  readonly follow?: boolean;
  readonly since?: string;
  readonly tail?: string;
  readonly release?: string;
}

export async function showLogs(id: string, target: string | undefined, options: LogOptions): Promise<void> {
  const { sinceMs, tail } = readRange(options);
  const project = await synthesizeProject(findRoot(), contextFor(id));
  const host = await openHost(id, project);
  const printer = new Printer(host, options);
  const release =
    options.release === undefined
      ? undefined
      : findRelease(host.owner, await readHistory(host.docker, host.owner), options.release);
  // A later try of a release gives its containers the same label, so what was saved comes first.
  const isOfRelease = ({ Labels }: Docker.ContainerInfo) =>
    !release || Labels[LABELS.release]?.startsWith(release.id.slice(0, 8));
  if (release && (release.hasLogs || !(await listContainers(host.docker, host.owner)).some(isOfRelease))) {
    for (const line of await savedLines(host, release, target, { sinceMs, tail })) await printer.write(line);
    return;
  }
  const { found, outOfReach } = await locate(host, target);
  const containers = found.filter(isOfRelease);
  for (const sentence of outOfReach) console.error(printable(sentence));
  // On a swarm, a stopped container's secret files cannot be read, but its neighbours have the same ones.
  const [{ SystemTime: now }] = await Promise.all([
    host.docker.info(),
    deployedContainers(host).then(printer.learn),
  ]);
  const since = sinceMs && Math.max(0, (Date.parse(now) - sinceMs) / 1000).toFixed(3);

  const history: [Docker.ContainerInfo, LogLine][] = [];
  const readUpTo = new Map<string, string>(containers.map(({ Id }) => [Id, now]));
  await Promise.all(
    containers.map(async (container) => {
      const request = { ...EVERYTHING, ...(since && { since }), ...(tail !== undefined && { tail }) };
      const framed = await unlessMissing(host.docker.getContainer(container.Id).logs(request));
      const keep = (line: LogLine) => history.push([container, line]);
      await pipeline(Readable.from([Buffer.from(framed ?? "")]), logReader(keep));
    }),
  );
  history.sort(([, a], [, b]) => Number(a.time > b.time) - Number(a.time < b.time));
  for (const [container, line] of history) {
    await printer.print(container, line);
    if (Date.parse(line.time) >= Date.parse(now)) readUpTo.set(container.Id, line.time);
  }
  if (options.follow) await follow(host, project, target, printer, readUpTo);
}

function readRange({ since, tail, follow, release }: LogOptions): Range {
  if (follow && release !== undefined)
    throw new Failure(
      "--follow goes on across releases, so it cannot be used with --release. Leave one out.",
    );
  const sinceMs = since === undefined ? undefined : parseDuration(since);
  if (since !== undefined && !sinceMs) {
    throw new Failure(`--since ${JSON.stringify(since)} is not a duration. Write it like 90s, 10m or 2h.`);
  }
  if (tail !== undefined && !/^\d{1,9}$/.test(tail.trim())) {
    throw new Failure(`--tail ${JSON.stringify(tail)} is not a number of lines. Write it like 500.`);
  }
  return { sinceMs, tail: tail === undefined ? (sinceMs ? undefined : DEFAULT_TAIL) : Number(tail) };
}

/** Until interrupted, across restarts and releases. */
async function follow(
  host: Host,
  project: Project,
  target: string | undefined,
  printer: Printer,
  readUpTo: Map<string, string>,
): Promise<never> {
  const busy = new Set<string>();
  const finished = new Set<string>();
  // Over SSH a connection carries only a few streams at once, so each stream has its own.
  const spare: Host[] = [];
  for (; ; await sleep(LOOK_FOR_NEW_MS)) {
    for (const container of await listContainers(host.docker, host.environment)) {
      const { Id, State } = container;
      const hasStopped = State === "exited" || State === "dead";
      if (busy.has(Id) || (hasStopped && finished.has(Id)) || !isCalled(host.environment, container, target))
        continue;
      if (hasStopped) finished.add(Id);
      else finished.delete(Id);
      if (!readUpTo.has(Id)) await printer.learn([container]);
      const own = spare.pop() ?? (await openHost(host.environment.id, project));
      const last = readUpTo.get(Id);
      const reader = logReader((line) => {
        readUpTo.set(Id, line.time);
        return printer.print(container, line);
      });
      busy.add(Id);
      // A swarm's connection learns which node has a container by listing it.
      await listContainers(own.docker, own.environment);
      void own.docker
        .getContainer(Id)
        .logs({ ...EVERYTHING, follow: true, ...(last && { since: justAfter(last) }) })
        .then((stream) => pipeline(stream, reader))
        // The next round takes it up again, or finds that the container or the engine has gone.
        .catch(() => {})
        .finally(() => busy.delete(Id) && spare.push(own));
    }
  }
}

class Printer {
  readonly #host: Host;
  readonly #asJson: boolean;
  readonly #secrets = new Set<string>();
  #mask = masker([]);

  constructor(host: Host, { json = false }: OutputOptions) {
    this.#host = host;
    this.#asJson = json;
    // The reader of a pipe, such as head, has had enough.
    process.stdout.on("error", (error: NodeJS.ErrnoException) =>
      process.exit(error.code === "EPIPE" ? 0 : 1),
    );
  }

  readonly learn = async (containers: readonly Docker.ContainerInfo[]): Promise<void> => {
    const { docker, environment } = this.#host;
    const found = await Promise.all(
      containers.map(({ Id }) => secretsOf(docker.getContainer(Id), environment)),
    );
    for (const secret of found.flat()) this.#secrets.add(secret);
    this.#mask = masker([...this.#secrets]);
  };

  print(from: Docker.ContainerInfo, line: LogLine): Promise<void> {
    return this.write({ ...line, container: shortName(this.#host.environment, from), role: roleOf(from) });
  }

  async write({ time, container, role, stream, text }: SavedLine): Promise<void> {
    const line = this.#asJson
      ? JSON.stringify({ time, container, role, stream, text: this.#mask(text) })
      : `${time.slice(0, 23)}Z ${container.padEnd(12)} ${printable(this.#mask(text))}`;
    if (!process.stdout.write(`${line}\n`)) await once(process.stdout, "drain");
  }
}
