import { createFileRoute } from "@tanstack/react-router";

// Touches no store: restarting the app would not bring one back.
export const Route = createFileRoute("/healthz")({
  server: {
    handlers: {
      GET: () =>
        Response.json(
          { status: "ok", release: process.env.RELEASE ?? null },
          { headers: { "cache-control": "no-store" } },
        ),
    },
  },
});
