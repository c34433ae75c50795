import { NextResponse } from "next/server";

export const proxy = (request) => NextResponse.rewrite(new URL("/shop/leave", request.url));
export const config = { matcher: "/rewritten" };
