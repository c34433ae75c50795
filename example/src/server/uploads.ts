import { randomUUID } from "node:crypto";
import { readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { database } from "./database.ts";

/** Where `app.volumes` mounts the uploads. A file there is named by its ID, never by what its sender called it. */
const FOLDER = process.env.UPLOADS_FOLDER || "/uploads";
/** Under the cap on a request's body, which also holds the rest of the form. */
const MAX_BYTES = 1_000_000;
const DAY_MS = 24 * 60 * 60 * 1000;

export interface Upload {
  id: string;
  name: string;
}

export const uploadedFile = z
  .file("Choose a file.")
  .min(1, "The file is empty. Choose another.")
  .max(MAX_BYTES, "The file is over 1 MB. Choose a smaller one.");

const isId = (text: string) => z.uuid().safeParse(text).success;

export async function createUploadsTable(): Promise<void> {
  await database.query(`
    create table if not exists upload (
      id uuid primary key,
      user_id text not null references "user" (id) on delete cascade,
      name text not null,
      created_at timestamptz not null default now()
    );
    create index if not exists upload_by_user on upload (user_id, created_at)`);
}

export async function latestUploads(userId: string): Promise<Upload[]> {
  const sql = "select id, name from upload where user_id = $1 order by created_at desc limit 100";
  return (await database.query<Upload>(sql, [userId])).rows;
}

/** The file comes before its row, and a backup copies rows before files: so each row in a backup has its file. */
export async function saveUpload(userId: string, file: File): Promise<void> {
  const id = randomUUID();
  const name = [...file.name.replace(/\p{Cc}/gu, "")].slice(0, 200).join("") || "file";
  await writeFile(join(FOLDER, id), await file.bytes(), { flush: true });
  await database.query("insert into upload (id, user_id, name) values ($1, $2, $3)", [id, userId, name]);
}

export async function readUpload(userId: string, id: string) {
  if (!isId(id)) return undefined;
  const sql = "select id, name from upload where id = $1 and user_id = $2";
  const [upload] = (await database.query<Upload>(sql, [id, userId])).rows;
  return upload && { name: upload.name, content: await readFile(join(FOLDER, upload.id)) };
}

/** Deletes the files of deleted accounts and of uploads that broke off. A new file may still be waiting for its row. */
export async function sweepUploads(): Promise<number> {
  let swept = 0;
  for (const id of (await readdir(FOLDER)).filter(isId)) {
    const path = join(FOLDER, id);
    if (Date.now() - (await stat(path)).mtimeMs < DAY_MS) continue;
    if ((await database.query("select from upload where id = $1", [id])).rowCount) continue;
    await rm(path);
    swept++;
  }
  return swept;
}
