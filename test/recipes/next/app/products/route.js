export const dynamic = "force-dynamic";

export const GET = async () =>
  Response.json(await (await fetch(`http://127.0.0.1:${process.env.PORT}/shop/api/things`)).json());
