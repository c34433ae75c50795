/** When a problem is posted, in what form, and how it is delivered. test/long/alerts.test.ts causes each for real. */
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { beat, post } from "../../agent/alerts/delivery.ts";
import { advance, ROUND_SECONDS } from "../../agent/alerts/episodes.ts";
import { episodeMessage, eventMessage, formatFor, requestFor } from "../../agent/alerts/messages.ts";
import { findProblems } from "../../agent/health/checks.ts";
import { Restarts } from "../../agent/health/restarts.ts";
import { NO_COUNTS, trafficOver } from "../../agent/health/traffic.ts";
import { runningContainer } from "../../agent/health/vitals.ts";
import { must } from "../support/run.ts";

const SITE = { environment: "production", url: "https://example.com" };
const WELL = {
  environment: "production",
  expected: [],
  containers: ["edge", "postgres"].map(runningContainer),
};
const down = { site: { healthPath: "/healthz", status: 503, isInMaintenance: false } };
const noPostgres = { postgres: { reason: "no." } };
const disk = (freeBytes) => ({ disks: [{ freeBytes, totalBytes: 1e11, freeFiles: null, lowBytes: 2e9 }] });

/** Each spell is [seconds, facts, more of the round]. Returns each message as "seconds state id". */
function messagesOver(...spells) {
  let now = 0;
  let episodes = {};
  const messages = [];
  for (const [seconds, facts = {}, round] of spells) {
    for (const until = now + seconds; now < until; now += ROUND_SECONDS) {
      const after = advance(episodes, { now, problems: findProblems({ ...WELL, ...facts }), ...round });
      episodes = JSON.parse(JSON.stringify(after.episodes));
      messages.push(
        ...after.changed.map(({ state, check, subject = "" }) => `${now} ${state} ${check}:${subject}`),
      );
    }
  }
  return messages;
}

test.each([
  ["a blip", [[45, down], [600]], []],
  [
    "blips far apart",
    Array(9)
      .fill([[30, down], [300]])
      .flat(),
    [],
  ],
  ["an outage", [[600, down], [600]], ["45 firing site:", "705 resolved site:"]],
  [
    "flapping",
    [
      ...Array(10)
        .fill([[30, down], [90]])
        .flat(),
      [600],
    ],
    ["135 firing site:", "1215 resolved site:"],
  ],
  [
    "slow flapping, after the first return",
    [
      ...Array(6)
        .fill([[60, down], [300]])
        .flat(),
      [900],
    ],
    ["45 firing site:", "165 resolved site:", "405 firing site:", "2445 resolved site:"],
  ],
  ["planned work", [[900, down, { isPlanned: true }], [30, down], [600]], []],
  [
    "an outage that is mended under maintenance",
    [[60, down], [600, {}, { isPlanned: true }], [60]],
    ["45 firing site:", "660 resolved site:"],
  ],
  ["a disk that fills during planned work", [[60, disk(1e9), { isPlanned: true }]], ["45 firing disk:low"]],
  [
    "a cause and its effect",
    [[300, { ...down, ...noPostgres }], [15, down], [300]],
    ["45 firing down:postgres", "405 resolved down:postgres"],
  ],
  [
    "an effect that outlasts its cause",
    [
      [300, { ...down, ...noPostgres }],
      [60, down],
    ],
    ["45 firing down:postgres", "345 firing site:"],
  ],
  [
    "a disk that was low for long, and then is full",
    [
      [600, disk(1e9)],
      [600, { ...disk(0), ...noPostgres }],
    ],
    ["45 firing disk:low", "645 firing disk:full"],
  ],
  [
    "a new agent that has yet to see it",
    [
      [60, down],
      [300, {}, { isWarmingUp: true }],
      [60, down],
    ],
    ["45 firing site:"],
  ],
])("the messages for %s", (_name, spells, expected) => {
  expect(messagesOver(...spells)).toEqual(expected);
});

const over = (...intervals) => ({
  traffic: trafficOver(intervals.map((counts) => ({ ...NO_COUNTS, seconds: 15, ...counts }))),
});
const postgres = (connections) => ({ postgres: { connections, maxConnections: 100 } });
const using = (memoryBytes) => ({
  containers: [{ ...runningContainer("app"), memoryBytes, memoryLimitBytes: 100 }],
});

test.each([
  ["1% of errors", over({ requests: 1000, errors: 10 }), []],
  ["a fifth", over({ requests: 1000, errors: 200 }), ["errors:"]],
  ["a burst after a long calm", over({ requests: 300, errors: 30 }, { requests: 90_000 }), ["errors:"]],
  ["errors that have stopped", over({ requests: 10 }, { requests: 100, errors: 100 }), []],
  ["a quiet site's every request", over(...Array(5).fill({ requests: 1, errors: 1 })), ["errors:"]],
  ["a quiet site's two errors", over({ requests: 2, errors: 2 }), []],
  ["no traffic", over({}), []],
  ["a few refusals", over({ refusals: 100, signInRefusals: 4 }), []],
  ["many", over({ refusals: 150, signInRefusals: 5 }), ["sign-in-attack:", "flood:"]],
  ["89 connections", postgres(89), []],
  ["90 connections", postgres(90), ["connections:"]],
  ["a container at 89%", using(89), []],
  ["one at 90%", using(90), ["memory:app"]],
  ["a host with 5% available", { memory: { availableBytes: 5, totalBytes: 100 } }, []],
  ["one with 4%", { memory: { availableBytes: 4, totalBytes: 100 } }, ["memory:host"]],
  ["a site that asks for a password", { site: { ...down.site, status: 401 } }, []],
  ["one in maintenance", { site: { ...down.site, isInMaintenance: true } }, []],
])("the checks, on %s", (_name, facts, expected) => {
  expect(findProblems({ ...WELL, ...facts }).map(({ id }) => id)).toEqual(expected);
});

test("two restarts are a fault, unless they were planned", () => {
  const after = (isPlanned) => {
    const restarts = new Restarts();
    return ["a", "a", "b", "c"].map((started, index) =>
      restarts.judge([{ group: "app", started }], 60 * index, isPlanned),
    );
  };
  expect(after(false)).toEqual([[], [], [], ["app"]]);
  expect(after(true).flat()).toEqual([]);
});

describe("a message", () => {
  test("says what is wrong, since when, and what to run", () => {
    const episode = {
      check: "down",
      text: "It is down.",
      command: ["logs", "app"],
      since: 1772460240,
      state: "firing",
    };
    expect(episodeMessage(SITE, episode).text).toBe(
      "PROBLEM in production (https://example.com), since Mon 2 Mar 2026 at 14:04 UTC\nIt is down.\nRun: firsthop logs production app",
    );
  });

  test.each([
    ["https://hooks.slack.com/services/T01/B02/abc", "slack"],
    ["https://discord.com/api/webhooks/123/abc", "discord"],
    ["https://discord.com/api/webhooks/123/abc/slack", "slack"],
    ["https://ntfy.sh/topic", "ntfy"],
    ["https://example.com/hook", "json"],
  ])("to %s is in the form of %s", (url, format) => expect(formatFor(new URL(url))).toBe(format));

  test.each(["slack", "discord", "ntfy", "json"])("in the form of %s pings nobody, and fits", (format) => {
    const { body } = requestFor(format, eventMessage(SITE, "@everyone @here <!channel> <@U123> <#C1>", 0));
    expect(body).not.toMatch(/@\w|<[!@#]/);
    for (const character of ["*", "語"]) {
      const long = requestFor(format, eventMessage(SITE, `${character.repeat(9000)} The fix.`, 0)).body;
      expect(long).toContain("The fix.");
      if (format === "discord") expect(JSON.parse(long).content.length).toBeLessThanOrEqual(2000);
      if (format === "ntfy") expect(Buffer.byteLength(long)).toBeLessThanOrEqual(4096);
    }
  });
});

describe("delivery", () => {
  const message = eventMessage(SITE, "Hello.", 0);
  async function listening(server) {
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return `127.0.0.1:${server.address().port}`;
  }

  test("sends a URL's password as basic authentication, and follows no redirect", async () => {
    const seen = [];
    const address = await listening(
      createServer(async (request, response) => {
        seen.push([request.method, request.headers.authorization, await text(request)]);
        response.writeHead(request.url === "/moved" ? 302 : 204, { location: "/" }).end();
      }),
    );
    await post(` http://:tk_1@${address}/topic\r\n`, "ntfy", message);
    await expect(beat(`http://${address}/moved`)).rejects.toThrow("it answered 302");
    expect(seen).toEqual([
      ["POST", `Basic ${btoa(":tk_1")}`, message.text],
      ["GET", undefined, ""],
    ]);
  });

  test("refuses a certificate that nobody vouches for, and quotes no URL", async () => {
    const request =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=127.0.0.1";
    const pem = await must("openssl", request.split(" "));
    const address = await listening(
      createTlsServer({ key: pem, cert: pem }, (_, response) => response.end()),
    );
    await expect(post(`https://${address}/secret`, undefined, message)).rejects.toThrow(
      /^the connection failed with DEPTH_ZERO_SELF_SIGNED_CERT$/,
    );
    await expect(beat("hooks.example.com/secret")).rejects.toThrow(
      /^its secret is not an http:\/\/ or https:\/\/ URL$/,
    );
  });
});
