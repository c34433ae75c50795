// src/lib/limiter.ts
import { nextLimiter } from "firsthop/next";

export const limiter = nextLimiter();
