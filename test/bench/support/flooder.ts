/** node flooder.ts HOST PORT FROM PER_SECOND SECONDS: floods the lab's edge. Prints a line as it starts, then JSON. */
import { setTimeout as sleep } from "node:timers/promises";
import { tally } from "../../support/http.ts";
import { getRequest, openConnection } from "./connection.ts";

const CONNECTIONS = 64;
const [host, port, localAddress, perSecond, seconds] = process.argv.slice(2);
const request = getRequest("app.test", "/api/limited");
const total = perSecond * seconds;
const connections = await Promise.all(
  Array.from({ length: CONNECTIONS }, () => openConnection({ host, port, localAddress })),
);

console.log("flooding");
const started = performance.now();
const statuses = [];
let sent = 0;
await Promise.all(
  connections.map(async ({ send, close }) => {
    while (sent < total && performance.now() - started < seconds * 1000) {
      const early = started + (sent++ * 1000) / perSecond - performance.now();
      if (early > 0) await sleep(early);
      statuses.push((await send(request)).status);
    }
    close();
  }),
);
const tookSeconds = (performance.now() - started) / 1000;
console.log(JSON.stringify({ rate: sent / tookSeconds, tookSeconds, statuses: tally(statuses) }));
