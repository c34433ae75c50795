import { connect, createServer } from "node:net";
import { IMAGES } from "./lab.ts";
import { must } from "./run.ts";

/** A socket that leads to the lab's engine, and hangs up on the requests that `drops` matches. */
export function startLine(path) {
  const line = { engine: `unix://${path}`, drops: undefined, dropped: [], close: () => server.close() };
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const engine = connect({ path: process.env.DOCKER_HOST.slice("unix://".length), allowHalfOpen: true });
    const cut = () => [client, engine].map((socket) => socket.destroy());
    client.on("data", (chunk) => {
      if (!line.drops?.test(chunk.toString())) return engine.write(chunk);
      line.dropped.push(chunk.toString());
      cut();
    });
    client.on("end", () => engine.end()).on("error", cut);
    engine.on("error", cut).pipe(client);
  }).listen(path);
  return line;
}

/** The least that deploys: an image that answers 200 at "/". */
export function buildPage(tag) {
  const dockerfile = `FROM ${IMAGES.busybox}
RUN mkdir /www && echo ${tag} >/www/index.html
CMD ["httpd", "-f", "-p", "3000", "-h", "/www"]`;
  return must("docker", ["build", "--quiet", "--tag", tag, "-"], { input: dockerfile });
}
