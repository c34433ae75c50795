/** SQLite databases among a volume's files. A plain copy of one that is being written to has half a transaction. */
import { randomUUID } from "node:crypto";
import { closeSync, readSync, statSync } from "node:fs";
import { backup, DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import type { VolumeOwner } from "../config.ts";
import {
  bytesOf,
  copyUnlessGone,
  type Entry,
  openFile,
  readableName,
  statOf,
  unlessGone,
  versionOf,
} from "./files.ts";
import { whenStill } from "./pause.ts";
import { needRoom } from "./room.ts";
import { STATE } from "./state.ts";
import type { Member } from "./tar.ts";

const MAGIC = Buffer.from("SQLite format 3\0");
const SMALLEST_PAGE = 512n;
/** A file's times are only as fine as the kernel's tick. */
const TICK_MS = 10;
const [CORRUPT, NOT_A_DATABASE] = [11, 26];

/** A database is its file with its log or journal. SQLite rebuilds `-shm`. */
const filesOf = (path: string) => [path, `${path}-wal`, `${path}-journal`];
export const allFilesOf = (path: string) => [...filesOf(path), `${path}-shm`];

export function isSqlite(root: string, { path, stats }: Entry): boolean {
  const file =
    stats.isFile() && stats.size > 0 && stats.size % SMALLEST_PAGE === 0n && openFile(bytesOf(root, path));
  if (!file) return false;
  const start = Buffer.alloc(MAGIC.length);
  unlessGone(() => readSync(file, start, 0, start.length, 0));
  closeSync(file);
  return start.equals(MAGIC);
}

export const versionOfDatabase = (root: string, path: string) =>
  filesOf(path)
    .map((each) => versionOf(statOf(root, each)))
    .join();

export const lastWriteMs = (root: string, path: string) =>
  Math.max(...filesOf(path).map((each) => Number(statOf(root, each)?.ctimeMs ?? 0)));

/**
 * A sound copy, in the scratch folder. With a write-ahead log a reader holds up nobody, so SQLite makes it. Otherwise a
 * reader's lock would fail the app's writes, so the files are copied while they stand still.
 */
export async function copyDatabase(
  owner: VolumeOwner,
  root: string,
  path: string,
  signal: AbortSignal,
): Promise<Member[]> {
  const present = () =>
    filesOf(path).flatMap((each) => {
      const stats = statOf(root, each);
      return stats?.isFile() ? { path: each, stats } : [];
    });
  const scratch = `${STATE.scratch}/${randomUUID()}`;
  const [main, ...others] = present();
  if (!main) return [];
  needRoom(
    [main, ...others].reduce((sum, { stats }) => sum + Number(stats.size), 0),
    `a copy of ${readableName(path)}`,
  );

  if (statOf(root, `${path}-wal`) && (await copyThroughSqlite(`${root}/${readableName(path)}`, scratch))) {
    main.stats.size = statSync(scratch, { bigint: true }).size;
    return [{ ...main, content: Buffer.from(scratch) }];
  }
  let copies: Member[] = [];
  const copy = async () => {
    const before = versionOfDatabase(root, path);
    await sleep(TICK_MS);
    copies = present().map((entry, index) => ({ ...entry, content: Buffer.from(`${scratch}.${index}`) }));
    for (const each of copies) await copyUnlessGone(bytesOf(root, each.path), each.content);
    return versionOfDatabase(root, path) === before;
  };
  if (await whenStill(owner, copy, signal)) return copies;
  throw new Error(
    `The SQLite database ${readableName(path)} of ${owner.setting} never stood still for its copy, so no backup was made. Switch it to a write-ahead log, with PRAGMA journal_mode = WAL.`,
  );
}

/** False if SQLite cannot open it from a read-only volume, as when its last connection has just closed. */
async function copyThroughSqlite(source: string, copy: string): Promise<boolean> {
  let database: DatabaseSync | undefined;
  try {
    database = new DatabaseSync(source, { readOnly: true, timeout: 5000 });
    // Outside a transaction, the copy would start again at each of the app's commits.
    database.exec("BEGIN; PRAGMA schema_version");
    await backup(database, copy, { rate: 10_000 });
    return true;
  } catch {
    return false;
  } finally {
    database?.close();
  }
}

/** The full check needs the app's own collations and functions, and the quick one does not. Undefined if it is sound. */
export function sqliteFault(file: string): string | undefined {
  for (const check of ["integrity_check", "quick_check"]) {
    let database: DatabaseSync | undefined;
    try {
      database = new DatabaseSync(file);
      const [verdict] = Object.values(database.prepare(`PRAGMA ${check}(1)`).get() ?? {});
      return verdict === "ok" ? undefined : String(verdict);
    } catch (error) {
      const { errcode = 0, message } = error as Error & { errcode?: number };
      if ([CORRUPT, NOT_A_DATABASE].includes(errcode & 0xff)) return message;
    } finally {
      database?.close();
    }
  }
  return undefined;
}
