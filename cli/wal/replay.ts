/**
 * Replays the write-ahead log in a scratch container. Dumps of the result then stand in for a backup's, so the rest is an
 * ordinary restore, and the live server never changes its timeline.
 */
import type Docker from "dockerode";
import { databaseFile, FILES, MANIFEST_VERSION } from "../../agent/backups/format.ts";
import { AGENT_COMMAND } from "../../agent/config.ts";
import { END_FILE, type Fetch } from "../../agent/wal/fetch.ts";
import { SEGMENT_BYTES } from "../../agent/wal/pieces.ts";
import { moment } from "../../agent/wal/status.ts";
import { POSTGRES } from "../../postgres/config.ts";
import { type Cluster, DUMP, databaseUrl } from "../../postgres/dump.ts";
import { statedMajor } from "../../stacks/description/postgres-image.ts";
import { readScript } from "../../stacks/scripts.ts";
import { withHelper } from "../backups/helpers.ts";
import { unitHolding } from "../backups/holders.ts";
import type { Manifest } from "../backups/manifest.ts";
import { type Opened, receive, toPipe } from "../backups/repository/source.ts";
import type { Job, Source } from "../backups/restore/job.ts";
import { SESSION_OPTIONS } from "../backups/restore/postgres/database.ts";
import { privateArguments, shell } from "../backups/restore/postgres/private-server.ts";
import { checkRoom, watchingRoom } from "../backups/restore/room.ts";
import { execOrFail } from "../host/engine/exec.ts";
import { ensureImage } from "../host/engine/images.ts";
import { runSql } from "../host/psql.ts";
import { Failure, reasonOf } from "../terminal/failure.ts";
import { refillUnlogged } from "./unlogged.ts";

const PAGE_BYTES = 8192;
/** A dump that is streamed has no size or checksum beforehand. The load watches the disk. */
const STREAMED = { bytes: 1, sha256: "" };

export interface Replaying extends Pick<Job, "host" | "lock"> {
  readonly opened: Opened;
  readonly fetch: Fetch;
  /** What is to be restored, with `replayedTo`. */
  readonly manifest: Manifest;
  /** The last backup before that moment, for all that the log does not hold. */
  readonly backup?: Source | undefined;
}

export interface Replayed {
  readonly source: Source;
  readonly notes: readonly string[];
}

/** Until the replay has told what the cluster holds. `backup` gives the other parts. */
export function manifestAt(environment: string, at: number, { base }: Fetch, backup?: Manifest): Manifest {
  const replayedTo = new Date(at).toISOString();
  const parts = { ...backup?.parts, postgres: { ...STREAMED, major: base.major, roles: [] } };
  return { version: MANIFEST_VERSION, environment, takenAt: replayedTo, ...backup, parts, replayedTo };
}

export async function withReplay<T>(job: Replaying, act: (replayed: Replayed) => Promise<T>): Promise<T> {
  const { host, lock, opened, fetch } = job;
  const { postgres } = host.environment;
  const live = await host.runtime.blueprint(await unitHolding(host, "postgres"));
  const isLiveMajor = typeof postgres === "object" && statedMajor(postgres.image) === fetch.base.major;
  const image = isLiveMajor ? live.image : fetch.base.image;
  await ensureImage(host.runtime.docker, image);
  const logBytes = (fetch.logs.at(-1)?.to ?? 0) - fetch.base.from;
  await checkRoom(job, { bytes: fetch.base.bytes + logBytes, inodes: 0 });
  const needs = {
    image,
    user: live.user,
    tmpfs: live.tmpfs,
    memoryMb: live.memoryMb,
    isExpendable: true,
    env: {
      PGDATA: `${POSTGRES.volumeDirectory}/replay`,
      PGHOST: POSTGRES.socketDirectory,
      PGOPTIONS: SESSION_OPTIONS,
      ACCESS_FILE: POSTGRES.accessFile,
    },
    mounts: [{ volume: "", target: POSTGRES.volumeDirectory }],
    volumesFrom: [opened.holder.id],
  };
  return withHelper(host, lock, needs, async (server) => {
    const settings = privateArguments(live);
    await watchingRoom(job, replay(job, server, settings)).catch((error) => {
      throw new Failure(
        `The write-ahead log could not be replayed. ${reasonOf(error)}\nThe live data is untouched. "firsthop restore ${host.environment.id} --from-repository --before 1s" restores the last backup without the log.`,
      );
    });
    const notes = await watchingRoom(job, refillUnlogged(server, job.backup));
    return act({ source: await sourceOf(job, server), notes });
  });
}

async function replay(
  { opened, fetch }: Replaying,
  server: Docker.Container,
  settings: string[],
): Promise<void> {
  console.error(`Fetching the base backup from ${moment(fetch.base.at)} UTC, and the log since`);
  await shell(server, 'mkdir -m 700 "$PGDATA" "$PGDATA/pg_wal"');
  for (const part of ["fetch-log", "fetch-base"]) {
    const sent = opened.repository.exec(toPipe([...AGENT_COMMAND, part]), JSON.stringify(fetch));
    await receive(sent, server, ["sh", "-c", 'tar -xf - -C "$PGDATA"']);
  }
  console.error("Replaying the log");
  await shell(server, readScript("cli/wal/replay.sh"), fetch.at ? `${moment(fetch.at)}+00` : "", ...settings);

  // Postgres takes a damaged record for the end of the log, and says nothing more.
  if (await shell(server, 'grep "recovery stopping before" /tmp/log || :')) return;
  const end = Number(await shell(server, `cat "$PGDATA/${END_FILE}"`));
  const reached = Number(await runSql(server, "SELECT pg_last_wal_replay_lsn() - '0/0'", "postgres"));
  // Only at the end of a page can the log have been stored in the middle of a record.
  if (reached < end - (end % PAGE_BYTES === 0 ? SEGMENT_BYTES : 0))
    throw new Failure(`It is damaged, ${end - reached} bytes before its end.`);
}

async function sourceOf({ opened, manifest, backup }: Replaying, server: Docker.Container): Promise<Source> {
  const cluster: Cluster = JSON.parse(await runSql(server, readScript("postgres/cluster.sql"), "postgres"));
  const { major, roles, globals, databases } = cluster;
  const postgres = {
    ...STREAMED,
    major,
    roles,
    globals,
    databases: databases.map((name) => ({ ...STREAMED, name })),
  };
  const databaseIn = new Map<string, string>(databases.map((name, index) => [databaseFile(index + 1), name]));
  databaseIn.set(FILES.postgres, POSTGRES.database);
  return {
    ...backup,
    manifest: { ...manifest, parts: { ...manifest.parts, postgres } },
    volumesFrom: [opened.holder.id],
    feed(file, container, command) {
      const database = databaseIn.get(file);
      if (database === undefined) return (backup as Source).feed(file, container, command);
      console.error(`Loading the replayed database ${JSON.stringify(database)}`);
      const sent = execOrFail(server, toPipe([...DUMP, "--compress=1", databaseUrl(database)]), {
        timeoutMs: Infinity,
      });
      return receive(sent, container, command);
    },
  };
}
