import { database } from "./database.ts";

export interface Note {
  id: string;
  text: string;
  /** Null until the worker has counted. */
  words: number | null;
}

export async function createNotesTable(): Promise<void> {
  await database.query(`
    create table if not exists note (
      id bigint generated always as identity primary key,
      user_id text not null references "user" (id) on delete cascade,
      text text not null,
      words integer
    );
    create index if not exists note_by_user on note (user_id, id);
    create index if not exists note_uncounted on note (id) where words is null`);
}

export async function latestNotes(userId: string): Promise<Note[]> {
  const sql = "select id, text, words from note where user_id = $1 order by id desc limit 100";
  return (await database.query<Note>(sql, [userId])).rows;
}

export async function insertNote(userId: string, text: string): Promise<Note> {
  const sql = "insert into note (user_id, text) values ($1, $2) returning id, text, words";
  return (await database.query<Note>(sql, [userId, text])).rows[0] as Note;
}

export async function uncountedNoteIds(): Promise<string[]> {
  const sql = "select id from note where words is null order by id limit 1000";
  return (await database.query<{ id: string }>(sql)).rows.map((row) => row.id);
}

export async function countWords(noteId: string): Promise<void> {
  await database.query("update note set words = regexp_count(text, '\\S+') where id = $1", [noteId]);
}
