import { createFileRoute } from "@tanstack/react-router";
import { auth } from "../../../server/auth.ts";

export const Route = createFileRoute("/api/auth/$")({
  server: { handlers: { ANY: ({ request }) => auth.handler(request) } },
});
