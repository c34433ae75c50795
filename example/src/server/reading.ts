/** Reads a user's notes back word by word. Like an AI answer, its cost is known only when it ends. */
import { setTimeout as sleep } from "node:timers/promises";
import { limiter } from "./auth.ts";
import { latestNotes } from "./notes.ts";

const MOST_WORDS = 50;
const MS_PER_WORD = 40;

export async function readNotes({ id, plan }: { id: string; plan?: string | null }): Promise<Response> {
  const words = (await latestNotes(id)).flatMap(({ text }) => text.split(/\s+/)).slice(0, MOST_WORDS);
  const slot = await limiter.acquire("readings", id);
  if (!slot.ok) return slot.response();
  const hold = await limiter.reserve("words", id, { cost: MOST_WORDS, plan });
  if (!hold.ok) {
    await slot.release();
    return hold.response();
  }

  let sent = 0;
  const finish = () => Promise.all([hold.settle(sent), slot.release()]);
  const text = new ReadableStream<string>({
    async pull(stream) {
      await sleep(MS_PER_WORD);
      if (sent < words.length) return stream.enqueue(`${words[sent++]} `);
      await finish();
      const { remaining } = await limiter.take("words", id, { cost: 0, plan });
      stream.enqueue(`\nWords read: ${sent}. Left this hour: ${remaining}.`);
      stream.close();
    },
    // A listener who leaves pays for what was sent.
    cancel: async () => void (await finish()),
  });
  return new Response(text.pipeThrough(new TextEncoderStream()), {
    headers: { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" },
  });
}
