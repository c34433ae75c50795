// src/routes/healthz/+server.ts
export const GET = () => new Response("ok");
