/** Saves the end of a release's logs before its containers go. */
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type Docker from "dockerode";
import { masker } from "../../../agent/mask.ts";
import { isRelease } from "../../../stacks/components/index.ts";
import { taskKind } from "../../../stacks/components/task.ts";
import { LABELS } from "../../../stacks/names.ts";
import type { Releasing, StepContext } from "../../../stacks/steps.ts";
import { listContainers, roleOf } from "../../host/engine/containers.ts";
import { logReader } from "../../host/engine/log-lines.ts";
import type { Entry } from "../../host/history/ledger.ts";
import { type SavedLine, saveLogs } from "../../host/history/saved-logs.ts";
import { shortName } from "../../host/locate.ts";
import type { Runtime } from "../../host/runtimes/runtime.ts";
import { secretsIn } from "../../host/secrets.ts";

const MOST_LINES = 1000;
const LONGEST_LINE = 8192;
const MOST_BYTES = 2 ** 20;

type Context = StepContext & Releasing;

/** A release's logs, as read while its containers were still there. */
export interface Capture {
  readonly id: string;
  readonly lines: readonly SavedLine[];
  /** With what they have printed since, unless a swarm has removed them. */
  again(): Promise<SavedLine[]>;
}

/** Of each of these releases that has containers within reach. `entries` are all that the host remembers. */
export async function captureLogs(
  runtime: Runtime,
  context: Context,
  entries: readonly Entry[],
  isMeant: (entry: Entry) => boolean,
): Promise<Capture[]> {
  const lists = (await runtime.engines()).map(async (docker) =>
    (await listContainers(docker, context.owner, isRelease)).map((info) => ({ docker, info })),
  );
  const entryOf = ({ Labels }: Docker.ContainerInfo) =>
    entries.find(({ release }) => release === Labels[LABELS.release]);
  const all = (await Promise.all(lists)).flat();
  // An old release has secrets that the new one has not, and one from before the record has no list of its own.
  const variables = [...new Set(entries.flatMap(({ secretVariables = [] }) => secretVariables))];

  const capture = async (entry: Entry): Promise<Capture[]> => {
    const own = all.filter(({ info }) => entryOf(info) === entry);
    if (own.length === 0) return [];
    const secrets = await Promise.all(
      own.map(({ docker, info }) => secretsIn(docker.getContainer(info.Id), variables)),
    );
    const mask = masker([...context.secrets, ...secrets.flat()]);
    const read = (earlier: SavedLine[][] = []) =>
      Promise.all(
        own.map(({ docker, info }, index) =>
          linesOf(docker, info, context, mask).catch(() => earlier[index] ?? []),
        ),
      );
    const first = await read();
    return [{ id: entry.id, lines: first.flat(), again: async () => (await read(first)).flat() }];
  };
  return (await Promise.all(entries.filter(isMeant).map(capture))).flat();
}

/** Once `stopped`, so that their last words are in it. */
export async function saveCaptures(
  docker: Docker,
  context: Context,
  captures: readonly Capture[],
  stopped: Promise<unknown>,
): Promise<void> {
  const last = ({ again }: Capture) => stopped.then(again, again).then(bounded);
  await Promise.all(captures.map((capture) => saveLogs(docker, context, capture.id, () => last(capture))));
}

/** With the deploy's own account, which for a migration is all that there is. */
export function saveFailure(
  docker: Docker,
  context: Context,
  id: string,
  cause: string,
  lines: readonly SavedLine[] = [],
): Promise<void> {
  // It must come last, whatever this machine's clock says.
  const now = new Date().toISOString().replace("Z", "000000Z");
  const time = [now, ...lines.map((line) => line.time)].sort().at(-1) as string;
  const from = { time, container: "deploy", role: taskKind.role, stream: "stderr" } as const;
  const account = masker(context.secrets)(cause)
    .split("\n")
    .map((text) => ({ ...from, text: cut(text) }));
  return saveLogs(docker, context, id, async () => bounded([...lines, ...account]));
}

async function linesOf(
  docker: Docker,
  info: Docker.ContainerInfo,
  { owner }: Context,
  mask: (text: string) => string,
): Promise<SavedLine[]> {
  const request = { stdout: true, stderr: true, timestamps: true, tail: MOST_LINES };
  const framed = await docker.getContainer(info.Id).logs(request);
  const from = { container: shortName(owner, info), role: roleOf(info) };
  const lines: SavedLine[] = [];
  await pipeline(
    Readable.from([Buffer.from(framed)]),
    logReader(({ time, stream, text }) => lines.push({ time, ...from, stream, text: cut(mask(text)) })),
  );
  return lines;
}

/** Only after masking, or a cut could leave half of a secret. */
function cut(text: string): string {
  return text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)}…` : text;
}

/** The newest that fit, in order of time. */
function bounded(lines: readonly SavedLine[]): SavedLine[] {
  const sorted = lines.toSorted((a, b) => Number(a.time > b.time) - Number(a.time < b.time));
  let bytes = 1;
  const lastLeftOut = sorted.findLastIndex((line) => {
    bytes += Buffer.byteLength(JSON.stringify(line)) + 1;
    return bytes > MOST_BYTES;
  });
  return sorted.slice(lastLeftOut + 1);
}
