import { createFileRoute } from "@tanstack/react-router";
import { callers, limiter } from "../../server/auth.ts";

export const Route = createFileRoute("/api/whoami")({
  server: {
    handlers: {
      GET: async ({ request }) => {
        const { user, apiKey } = await callers.of(request);
        return Response.json(
          {
            ip: limiter.clientAddress(request) ?? null,
            user: user ? { id: user.id, name: user.name, email: user.email } : null,
            apiKey: apiKey ? { id: apiKey.id, name: apiKey.name, plan: apiKey.plan } : null,
          },
          { headers: { "cache-control": "no-store" } },
        );
      },
    },
  },
});
