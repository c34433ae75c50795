// src/app/healthz/route.ts
export const GET = () => new Response("ok");
