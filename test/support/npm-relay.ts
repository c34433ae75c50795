/** Serves the npm registry's packages, read-only, on the listening socket that its parent sends. */
import { createServer } from "node:http";
import { pipeline } from "node:stream/promises";

const upstream = process.argv[2].replace(/\/$/, "");

async function relay({ method, url, headers }, response) {
  if (method !== "GET" || !url.startsWith("/")) return response.writeHead(405).end();
  const answer = await fetch(upstream + url, { headers: { accept: headers.accept ?? "*/*" } });
  response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") ?? "" });
  if (url.endsWith(".tgz")) return pipeline(answer.body, response);
  response.end((await answer.text()).replaceAll(`${upstream}/`, `http://${headers.host}/`));
}

process.once("message", (_, socket) => {
  const server = createServer((request, response) =>
    relay(request, response).catch(() => response.destroy()),
  );
  server.keepAliveTimeout = 120_000;
  server.listen(socket, () => process.send("listening"));
});
process.once("disconnect", () => process.exit());
