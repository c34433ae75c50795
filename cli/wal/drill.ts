/** A drill's trial of the write-ahead log: the replay of a restore to the newest commit, and a dump of its result. */
import { FILES } from "../../agent/backups/format.ts";
import { moment } from "../../agent/wal/status.ts";
import type { Place } from "../backups/repository/open.ts";
import type { Drilled } from "../backups/restore/drill.ts";
import { reasonOf } from "../terminal/failure.ts";
import { newestReplay } from "./choose.ts";
import { manifestAt, type Replaying, withReplay } from "./replay.ts";

const FILE = "write-ahead log";

export async function drillLog(
  job: Pick<Replaying, "host" | "lock" | "opened">,
  place: Place,
): Promise<Drilled & { readonly notes: string[] }> {
  const { id, name } = job.host.environment;
  const began = performance.now();
  const trial = (bytes: number, fault?: string) => {
    const seconds = Math.round((performance.now() - began) / 100) / 10;
    return { file: FILE, bytes, seconds, found: {}, ...(fault && { fault }) };
  };
  try {
    const replay = newestReplay(await job.opened.repository.listWal(place, name));
    if (!replay)
      return {
        trials: [],
        faults: [],
        notes: ["The write-ahead log has no base backup yet, so it was not tried."],
      };
    const fetch = { base: replay.base, logs: replay.logs, name };
    await withReplay({ ...job, fetch, manifest: manifestAt(id, replay.to, fetch) }, ({ source }) =>
      source.feed(FILES.postgres, job.opened.holder, ["true"]),
    );
    const bytes = (replay.logs.at(-1)?.to ?? 0) - replay.base.from;
    return { trials: [trial(bytes)], faults: [], notes: [`The log replays up to ${moment(replay.to)} UTC.`] };
  } catch (error) {
    return { trials: [trial(0, reasonOf(error))], faults: [reasonOf(error)], notes: [] };
  }
}
