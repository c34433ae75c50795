import { createFileRoute } from "@tanstack/react-router";
import { callers } from "../../server/auth.ts";
import { noteText } from "../../server/note-text.ts";
import { latestNotes } from "../../server/notes.ts";
import { writeNote } from "../../server/write-note.ts";

const problem = (status: number, error: string, message?: string) =>
  Response.json({ error, message }, { status });
const unauthorized = () => problem(401, "unauthorized", "Sign in, or send a valid API key in X-Api-Key.");

export const Route = createFileRoute("/api/notes")({
  server: {
    handlers: {
      GET: async ({ request }) => {
        const { user } = await callers.of(request);
        if (!user) return unauthorized();
        return Response.json(
          { notes: await latestNotes(user.id) },
          { headers: { "cache-control": "no-store" } },
        );
      },
      POST: async ({ request }) => {
        const { user } = await callers.of(request);
        if (!user) return unauthorized();
        let body: { text?: unknown } | null;
        try {
          body = await request.json();
        } catch {
          return problem(400, "invalid_json", 'The body is not JSON. Send {"text": "…"}.');
        }
        const text = noteText.safeParse(body?.text);
        if (!text.success) return problem(400, "invalid_note", text.error.issues[0]?.message);
        return Response.json({ note: await writeNote(user.id, text.data) }, { status: 201 });
      },
    },
  },
});
