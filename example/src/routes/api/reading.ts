import { createFileRoute } from "@tanstack/react-router";
import { callers } from "../../server/auth.ts";
import { readNotes } from "../../server/reading.ts";

export const Route = createFileRoute("/api/reading")({
  server: {
    handlers: {
      POST: async ({ request }) => {
        const { user } = await callers.of(request);
        return user
          ? readNotes(user)
          : Response.json({ error: "unauthorized", message: "Sign in first." }, { status: 401 });
      },
    },
  },
});
