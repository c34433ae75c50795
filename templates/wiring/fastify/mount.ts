// src/server.ts
import Fastify from "fastify";
import { nodeLimiter } from "firsthop/node";
import { limiter } from "./lib/auth";

export const app = Fastify();
const limit = nodeLimiter(limiter);
app.addHook("onRequest", (request, reply, done) => {
  limit(request.raw, reply.raw, (error) => done(error as Error | undefined));
});
