import { limited } from "../../../limiter.js";

export const GET = limited(() => Response.json({ things: [] }));

export const POST = limited(async (request) => {
  const { email, password } = await request.json();
  return new Response(email, { status: password === "right" ? 200 : 401 });
});
