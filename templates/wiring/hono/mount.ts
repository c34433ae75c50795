// src/server.ts
import { Hono } from "hono";
import { limiter } from "./lib/auth";

export const app = new Hono();
app.use(async (c, next) => {
  c.res = await limiter.handle(c.req.raw, () => next().then(() => c.res));
});
