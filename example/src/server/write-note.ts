import { insertNote, type Note } from "./notes.ts";
import { openWordCounts } from "./word-counts.ts";

const wordCounts = openWordCounts();

export async function writeNote(userId: string, text: string): Promise<Note> {
  const note = await insertNote(userId, text);
  wordCounts?.request(note.id);
  return note;
}
