/** `firsthop restore --at`: Postgres as it was at one moment, in the place of the live database or beside it. */
import { replayTo } from "../../agent/wal/pieces.ts";
import { askAgent, deployedAgent } from "../backups/agent.ts";
import { titleOf } from "../backups/manifest.ts";
import { parseChoice, parseTime } from "../backups/repository/choose.ts";
import { deployedAccess, type Place, type Repository } from "../backups/repository/open.ts";
import { withStream } from "../backups/repository/source.ts";
import { agreeOnChoices, type RestoreOptions, restoreAndReport } from "../backups/restore/command.ts";
import type { Source } from "../backups/restore/job.ts";
import { type Host, openHostQuietly } from "../host/host.ts";
import { withLock } from "../host/lock/lock.ts";
import { Failure } from "../terminal/failure.ts";
import { report } from "../terminal/report.ts";
import { printable } from "../terminal/text.ts";
import { newestReplay, outsideTheSpans } from "./choose.ts";
import { checkNewDatabase, loadInto } from "./into.ts";
import { manifestAt, withReplay } from "./replay.ts";

interface AtOptions extends RestoreOptions {
  readonly at: string;
  readonly into?: string;
  readonly of?: string;
  readonly onHost?: boolean;
}

export async function restoreAt(id: string, options: AtOptions): Promise<void> {
  const wanted = /^\s*(latest|now)\s*$/i.test(options.at)
    ? undefined
    : parseTime("--at", options.at).getTime();
  const host = await openHostQuietly(id);
  const { name: own, postgres } = host.environment;
  const { of: name = own } = parseChoice(options);
  if (typeof postgres !== "object")
    throw new Failure(
      `--at restores the Postgres that firsthop runs, and ${id} has ${postgres ? "an external one" : "none"}.`,
    );
  if (options.into !== undefined) await checkNewDatabase(host, options.into);
  const access = await deployedAccess(host);
  await flushLog(host);

  await withLock(host.runtime.docker, host, "download", (lock) =>
    withStream(host, lock, access, [], async (opened) => {
      const { repository } = opened;
      const places: Place[] =
        name !== own ? ["repository"] : options.onHost ? ["host"] : ["host", "repository"];
      const { place, replay } = await findReplay(repository, places, name, wanted);
      const at = wanted ?? replay.to;
      const fetch = { base: replay.base, logs: replay.logs, name, at: wanted };
      const manifest = manifestAt(name === own ? id : name, at, fetch);
      const choices =
        options.into === undefined &&
        (await agreeOnChoices(host, manifest, { ...options, only: "postgres" }));

      const stored = (await repository.list(place))?.find(
        (each) => each.of === name && Date.parse(each.endedAt) <= at,
      );
      const backup = stored && opened.sourceOf(stored, await repository.manifestOf(stored));
      await withReplay({ host, lock, opened, fetch, manifest, backup }, async ({ source, notes }) => {
        if (!choices) return loadBeside(host, source, notes, options);
        const kept = "Valkey and the volumes are as they were.";
        await restoreAndReport(host, source, choices, options, { notes: [...notes, kept] });
      });
    }),
  );
}

/** So that the log reaches this very moment. Without an agent it reaches as far as it does. */
async function flushLog(host: Host): Promise<void> {
  const agent = await deployedAgent(host);
  if (agent?.isRunning) await askAgent(host, agent.container, ["flush-wal"], () => {}).catch(() => {});
}

/** From the first place that has it, so a bucket that is away matters only if the host cannot do without. */
async function findReplay(
  repository: Repository,
  places: readonly Place[],
  name: string,
  at: number | undefined,
) {
  const seen = [];
  for (const place of places) {
    const pieces = await repository.listWal(place, name);
    const replay = at === undefined ? newestReplay(pieces) : replayTo(pieces, at);
    if (replay) return { place, replay };
    seen.push(pieces);
  }
  throw new Failure(outsideTheSpans(name, at, ...seen));
}

async function loadBeside(
  host: Host,
  source: Source,
  notes: readonly string[],
  options: AtOptions,
): Promise<void> {
  const { id } = host.environment;
  const database = String(options.into);
  const problems = await loadInto(host, source, database);
  const exec = `firsthop exec ${id} postgres --`;
  const lines = [
    `Loaded the ${titleOf(source.manifest)} as the database ${database}. The live database is as it was.`,
    ...[...problems, ...notes].map(printable),
    `Look at it:        firsthop db tunnel ${id} --database ${database}`,
    `Copy a table back: ${exec} sh -c 'pg_dump --table=NAME ${database} | psql --single-transaction --set=ON_ERROR_STOP=1'`,
    `Then drop it:      ${exec} psql -c 'DROP DATABASE "${database}"'`,
  ];
  report(options, {
    data: { environment: id, takenAt: source.manifest.takenAt, database, notes, problems },
    text: lines.join("\n"),
    found: problems.length > 0,
  });
}
