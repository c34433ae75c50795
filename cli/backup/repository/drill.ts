/** Loads a backup into containers that share nothing with the live ones. Its data never leaves the host. */
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { POSTGRES, POSTGRES_HEALTH_COMMAND } from "../../../postgres/config.ts";
import { FILES, type Part, volumeFile } from "../../../stacks/backups/format.ts";
import { KEEPS_OWNERS, MEASURES, SPARE_BYTES } from "../../../stacks/backups/volume-scripts.ts";
import { exec, execOrFail } from "../../host/engine/exec.ts";
import { ensureImage } from "../../host/engine/images.ts";
import type { Task } from "../../host/engine/task.ts";
import type { Host } from "../../host/host.ts";
import type { Lock } from "../../host/lock/lock.ts";
import type { Blueprint } from "../../host/runtimes/runtime.ts";
import { poll } from "../../system/poll.ts";
import { Failure, reasonOf } from "../../terminal/failure.ts";
import { type Digest, filesOf, type Manifest, partsOf, volumesOf } from "../manifest.ts";
import { loadPostgres } from "../postgres.ts";
import { size } from "../progress.ts";
import { tablesToEmpty } from "../sessions.ts";
import { unitHolding } from "../staged.ts";
import { DRAINING, type Feed } from "../transfer.ts";
import { loadValkey, valkeyHelper } from "../valkey.ts";
import { noRoom, withHelper } from "../volumes/helpers.ts";
import type { StoredBackup } from "./catalog.ts";
import type { Repository } from "./open.ts";

/** restic's container has it, and each scratch container shares it for a named pipe. */
export const DRILL_MOUNT = { volume: "", target: "/.firsthop-drill" };
const PIPE = `${DRILL_MOUNT.target}/pipe`;

/** The live server needs the host's memory, processors and disk more. */
const MODEST = ["shared_buffers=32MB", "max_parallel_workers=0", "max_wal_size=256MB"];
const START_TIMEOUT_MS = 120_000;

export interface Trial {
  readonly file: string;
  readonly bytes: number;
  readonly seconds: number;
  /** Counts, such as `{ tables: 4, rows: 1200 }`. */
  readonly found: Readonly<Record<string, number>>;
  readonly rowsByTable?: Readonly<Record<string, number>>;
  readonly note?: string;
  /** Why it did not load. */
  readonly fault?: string;
}

export interface Drill {
  readonly host: Host;
  readonly lock: Lock;
  readonly repository: Repository;
  readonly backup: StoredBackup;
  readonly manifest: Manifest;
}

type Findings = Pick<Trial, "found" | "rowsByTable" | "note">;
type Attempt = (drill: Drill, feed: Feed) => Promise<Findings>;
/** `live` is what holds the part on the host. */
type PartAttempt = (drill: Drill, feed: Feed, live: Blueprint) => Promise<Findings>;

class NoRoom extends Failure {}

/** One file at a time, so the host needs room for the largest alone. */
export async function runDrill(drill: Drill): Promise<Trial[]> {
  const { host, manifest } = drill;
  await ensureImage(host.runtime.docker, host.toolsImage);
  await drill.repository.run(["mkfifo", "-m", "666", PIPE]);
  const attempts = new Map<string, Attempt>([
    ...partsOf(manifest).map((part) => [FILES[part], attemptOf(part)] as const),
    ...volumesOf(manifest).map((setting) => [volumeFile(setting), unpack] as const),
  ]);
  const trials: Trial[] = [];
  for (const [file, digest] of filesOf(manifest)) {
    const began = performance.now();
    const attempt = () => (attempts.get(file) as Attempt)(drill, feedFrom(drill, file, digest));
    const outcome = await withinRoom(drill, file, digest, attempt).catch((error) => {
      if (error instanceof NoRoom) throw error;
      return { found: {}, fault: drill.repository.mask(reasonOf(error)) };
    });
    trials.push({
      file,
      bytes: digest.bytes,
      seconds: Math.round((performance.now() - began) / 100) / 10,
      ...outcome,
    });
  }
  return trials;
}

/** If restic fails, the command complains too, and restic's is the reason. */
function feedFrom({ repository, backup }: Drill, file: string, digest: Digest): Feed {
  return async (container, command) => {
    console.error(`Loading ${file}`);
    const sent = repository.copy(backup, file, digest, PIPE);
    const loaded = execOrFail(container, ["sh", "-c", `{ ${DRAINING}; } <${PIPE}`, "sh", ...command], {
      timeoutMs: Infinity,
    });
    await Promise.all([
      sent,
      loaded.catch((error) => Promise.race([sent, sleep(5000)]).then(() => Promise.reject(error))),
    ]);
  };
}

/** What a dump grows into cannot be told beforehand, so the disk is watched too. */
async function withinRoom<T>({ repository }: Drill, file: string, { bytes }: Digest, act: () => Promise<T>) {
  const room = async () =>
    Number(await repository.run(["sh", "-c", `${MEASURES}\nroom ${DRILL_MOUNT.target}`]));
  const free = await room();
  if (bytes > free) throw new NoRoom(`${noRoom(`Loading ${file}`, bytes, free)} Free some space.`);
  let isDone = false;
  const watch = async () => {
    await poll(Infinity, async () => isDone || (await room()) < 0);
    throw new NoRoom(
      `Loading ${file} left under ${size(SPARE_BYTES)} of the host's disk, so the drill stopped. Free some space.`,
    );
  };
  return Promise.race([act(), watch()]).finally(() => {
    isDone = true;
  });
}

/** It has no network, and its volumes go with it. */
function inScratch<T>(
  { host, lock, repository }: Drill,
  needs: Partial<Task>,
  act: (scratch: Docker.Container) => Promise<T>,
) {
  return withHelper(host, lock, { ...needs, networks: [], volumesFrom: repository.helper.id }, act);
}

function attemptOf(part: Part): Attempt {
  return async (drill, feed) =>
    ATTEMPTS[part](drill, feed, await drill.host.runtime.blueprint(await unitHolding(drill.host, part)));
}

const ATTEMPTS: Record<Part, PartAttempt> = {
  async valkey(drill, feed, live) {
    const needs = valkeyHelper(live, "");
    const keys = await inScratch(drill, needs, (scratch) =>
      loadValkey(scratch, drill.host.environment, feed, []),
    );
    return { found: { keys } };
  },

  async postgres(drill, feed, live) {
    const needs = {
      ...live,
      command: [...live.command, ...MODEST.flatMap((setting) => ["-c", setting])],
      mounts: [{ volume: "", target: POSTGRES.volumeDirectory }],
    };
    return inScratch(drill, needs, async (scratch) => {
      if (
        !(await poll(START_TIMEOUT_MS, async () => (await exec(scratch, POSTGRES_HEALTH_COMMAND)).code === 0))
      )
        throw new Failure(`The scratch Postgres did not start within ${START_TIMEOUT_MS / 1000} s.`);
      const { postgres: dump } = drill.manifest.parts;
      const { tables, sql } = await loadPostgres(
        scratch,
        drill.host.environment,
        dump as NonNullable<typeof dump>,
        feed,
      );
      const counted = await sql(tables.map((table) => `SELECT count(*) FROM ONLY ${table.sql};`).join("\n"));
      const counts = counted.split("\n").map(Number);
      const sessions = tablesToEmpty(tables, []);
      return {
        found: { tables: tables.length, rows: counts.reduce((sum, count) => sum + count, 0) },
        rowsByTable: Object.fromEntries(tables.map((table, index) => [table.sql, counts[index] ?? 0])),
        ...(typeof sessions === "string" && { note: `A restore would stop. ${sessions}` }),
      };
    });
  },

  async certificates(drill, feed) {
    await inScratch(drill, {}, (scratch) => feed(scratch, ["true"], ""));
    return { found: { domains: drill.manifest.parts.certificates?.domains.length ?? 0 } };
  },
};

const unpack: Attempt = (drill, feed) => {
  const needs = { mounts: [{ volume: "", target: "/volume" }], capabilities: KEEPS_OWNERS };
  return inScratch(drill, needs, async (scratch) => {
    await feed(scratch, ["tar", "-x", "--numeric-owner", "-C", "/volume"], "");
    const count = ["sh", "-c", "find /volume -type f -print0 | tr -cd '\\0' | wc -c"];
    return { found: { files: Number(await execOrFail(scratch, count, { timeoutMs: Infinity })) } };
  });
};
