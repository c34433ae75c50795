// src/hooks.server.ts
import { sequence } from "@sveltejs/kit/hooks";
import { limiter } from "./lib/server/auth";

export const handle = sequence(
  ({ event, resolve }) => limiter.handle(event.request, () => resolve(event)),
  // Your handlers come after it.
);
