// src/start.ts
import { createCsrfMiddleware, createMiddleware, createStart } from "@tanstack/react-start";
import { limitRequests } from "firsthop/start";
import { limiter } from "./lib/auth";

const rateLimit = createMiddleware().server(limitRequests(limiter));
const csrf = createCsrfMiddleware({ filter: ({ handlerType }) => handlerType === "serverFn" });

export const startInstance = createStart(() => ({ requestMiddleware: [rateLimit, csrf] }));
