export const GET = () => Response.json({ things: [] });

export async function POST(request) {
  const { email, password } = await request.json();
  return new Response(email, { status: password === "right" ? 200 : 401 });
}
