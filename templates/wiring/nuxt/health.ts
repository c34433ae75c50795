// server/routes/healthz.ts
export default defineEventHandler(() => "ok");
