// src/server.ts
import express from "express";
import { nodeLimiter } from "firsthop/node";
import { limiter } from "./lib/auth";

export const app = express();
app.use(nodeLimiter(limiter)); // Before the routes and body parsers.
