// src/instrumentation.ts
export async function register() {
  if (process.env.NEXT_RUNTIME === "nodejs") {
    const { limitServer } = await import("firsthop/next");
    const { limiter } = await import("./lib/auth");
    limitServer(limiter);
  }
}
