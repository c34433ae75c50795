// src/lib/limiter.ts
import { createLimiter } from "firsthop/middleware";

export const limiter = createLimiter();
