// server/middleware/0.limiter.ts
import { nodeLimiter } from "firsthop/node";
import { limiter } from "../../src/lib/auth";

export default fromNodeMiddleware(nodeLimiter(limiter));
