export const GET = (request) => Response.redirect(new URL("/dashboard", request.url));
