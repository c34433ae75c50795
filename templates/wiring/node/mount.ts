// src/server.ts
import { createServer } from "node:http";
import { nodeLimiter } from "firsthop/node";
import { limiter } from "./lib/auth";

const limit = nodeLimiter(limiter);
export const server = createServer((request, response) => {
  limit(request, response, (error) => {
    if (error) response.writeHead(500).end();
    else response.end("ok"); // Your handler goes here.
  });
});
