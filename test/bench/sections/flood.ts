import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { HOST, newClient } from "../../support/lab.ts";
import { succeeded } from "../../support/project.ts";
import { start } from "../../support/run.ts";
import { getRequest, openConnection } from "../support/connection.ts";
import { withDeployment } from "../support/deployed.ts";
import { interleave, median, pick, quantile, ratios, spread } from "../support/samples.ts";

const PORT = 8190;
const FLOOD_LIMIT = 100;
const FLOOD_RATE = 20 * FLOOD_LIMIT;
const ROUND_SECONDS = 2;
/** The flood's first moment spends its burst allowance. The bystander starts after that. */
const LEAD_SECONDS = 0.25;
/** The bystander stays under the flood limit. */
const PAUSE_MS = 11;
const FLOODER = `${import.meta.dirname}/../support/flooder.ts`;
/** So loose that the app does its full work for all that the edge lets through. */
const SETTINGS = { flood: { perSecond: FLOOD_LIMIT }, limits: { writeIp: { limit: 1000, window: "10s" } } };

async function bystander() {
  const { send, close } = await openConnection({ host: HOST, port: PORT, localAddress: newClient() });
  const waits = [];
  let failures = 0;
  for (
    const until = performance.now() + ROUND_SECONDS * 1000;
    performance.now() < until;
    await sleep(PAUSE_MS)
  ) {
    const sentAt = performance.now();
    const { status } = await send(getRequest("app.test", "/api/limited")).catch(() => ({}));
    waits.push(performance.now() - sentAt);
    if (status !== 200) failures += 1;
  }
  close();
  return { sent: waits.length, failures, p50: median(waits), p99: quantile(waits, 0.99) };
}

async function underFlood() {
  const seconds = LEAD_SECONDS + ROUND_SECONDS;
  const flooder = start(process.execPath, [FLOODER, HOST, PORT, newClient(), FLOOD_RATE, seconds]);
  await Promise.race([once(flooder.child.stdout, "data"), flooder.done]);
  await sleep(LEAD_SECONDS * 1000);
  const seen = await bystander();
  const { rate, tookSeconds, statuses } = JSON.parse(
    succeeded(await flooder.done)
      .trim()
      .split("\n")
      .at(-1),
  );
  return { ...seen, rate, admitted: statuses[200] / tookSeconds };
}

export const measure = () =>
  withDeployment(PORT, SETTINGS, async () => {
    const results = await interleave({ quiet: bystander, flooded: underFlood }, { rounds: 5 }, (run) =>
      run(),
    );
    const [p50, p99, sent, failures, rate, admitted] = [
      "p50",
      "p99",
      "sent",
      "failures",
      "rate",
      "admitted",
    ].map((field) => pick(results, field));
    const sum = (values) => values.reduce((total, value) => total + value);
    const slowdown = ratios(p99.flooded, p99.quiet);
    // A weaker flood than the one asked for proves nothing.
    const wasFull = median(rate.flooded) >= 0.95 * FLOOD_RATE;
    return {
      targets: [
        {
          measure: "The second client's failures",
          result: `${sum(failures.flooded)} of ${sum(sent.flooded)}${wasFull ? "" : ", but the flood fell short of its rate"}`,
          target: "none",
          met: wasFull && sum(failures.flooded) === 0,
        },
        {
          measure: "Its p99, against that with no flood",
          result: spread(slowdown, 2, "×"),
          target: "2× quiet",
          met: wasFull && median(slowdown) <= 2,
        },
      ],
      tables: [
        [
          ["", "Quiet", "Flooded"],
          ["Second client's median, ms", spread(p50.quiet), spread(p50.flooded)],
          ["Second client's p99, ms", spread(p99.quiet), spread(p99.flooded)],
          ["Flood, requests a second", "", spread(rate.flooded, 0)],
          ["Of those, reaching the app, burst included", "", spread(admitted.flooded, 0)],
        ],
      ],
    };
  });
