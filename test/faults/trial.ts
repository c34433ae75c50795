/** Runs one fault under load, and holds it to the same three promises as every other. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { connect } from "../../cli/host/engine/connect.ts";
import { servedRoutes } from "../../cli/host/engine/edge.ts";
import { tally } from "../support/http.ts";
import { steadyLoad } from "../support/load.ts";
import { run } from "../support/run.ts";
import { FAULTS } from "./faults.ts";
import { eventually, LIMIT, REPLICAS, unusedClient } from "./stack.ts";

const HOLD_MS = 3000;
const isServed = ({ status }) => status === 200 || status === 201;
const seconds = (ms) => `${(Math.max(ms, 0) / 1000).toFixed(1)} s`;

export async function survive(stack, person, name) {
  const { run: bringAbout, mayFail = [], mostFailures = Infinity, restarts = 0, valkey } = FAULTS[name];
  const before = await stack.containers();
  const since = new Date().toISOString();
  const write = (text) => stack.visit("/api/notes", { headers: person, json: { text } });
  const load = steadyLoad({
    page: { everyMs: 50, send: () => stack.visit("/healthz") },
    write: { everyMs: 20, send: () => write(randomUUID()) },
  });
  const abuser = unusedClient();
  let abuse;
  let liftedAt;
  let wholeAt;
  const lifted = () => {
    liftedAt ??= performance.now();
  };
  const meanwhile = async () => {
    abuse = steadyLoad({ abuse: { everyMs: 20, send: () => stack.visit("/api/whoami", abuser) } });
    const refused = () => abuse.answers.filter(({ status }) => status === 429).length;
    // A fault that is already lifted has nothing to hold.
    if (liftedAt === undefined)
      await Promise.all([sleep(HOLD_MS), eventually(() => expect(refused()).toBeGreaterThan(LIMIT))]);
  };

  try {
    await eventually(() =>
      expect(load.answers.filter(({ status }) => status === 201).length).toBeGreaterThan(4),
    );
    await bringAbout({ stack, person, lifted, meanwhile });
    lifted();
    await eventually(() => expectWhole(stack, before, restarts, write));
    wholeAt = performance.now();
    await eventually(() => expect(abuse.answers.at(-1).status).toBe(429));
  } finally {
    await Promise.all([load.stop(), abuse?.stop()]);
  }

  const admitted = abuse.answers.filter(isServed).length;
  const failed = load.answers.filter((answer) => !isServed(answer));
  const acknowledged = load.answers
    .filter(({ status }) => status === 201)
    .map(({ text }) => JSON.parse(text).note.text);
  const stored = new Set((await stack.sql("select text from note")).split("\n"));
  const lost = acknowledged.filter((text) => !stored.has(text));
  const fellBack = await hasFallenBack(stack, since);
  const lastFailure = Math.max(liftedAt, ...failed.map(({ sentAt, ms }) => sentAt + ms));
  const result = [
    `${failed.length} of ${load.answers.length} failed`,
    `slowest ${seconds(Math.max(...load.answers.map(({ ms }) => ms)))}`,
    `serving after ${seconds(lastFailure - liftedAt)}`,
    `whole after ${seconds(wholeAt - liftedAt)}`,
    `abuser admitted ${admitted} of ${abuse.answers.length}${fellBack ? " (fallback)" : ""}`,
    `${lost.length} of ${acknowledged.length} writes lost`,
  ];
  console.log(`${name}: ${result.join(", ")}`);

  expect(lost).toEqual([]);
  expect(admitted).toBeGreaterThan(0);
  // A busy machine can also make Valkey miss its time-out, so the replicas' own word decides the bound.
  expect(admitted).toBeLessThanOrEqual(fellBack ? REPLICAS * LIMIT : LIMIT);
  if (valkey) expect(fellBack).toBe(true);
  expect(failed.filter(({ kind }) => !mayFail.includes(kind))).toEqual([]);
  expect(failed.length).toBeLessThanOrEqual(mostFailures);
}

/** Every container runs, both replicas get traffic and share one limit, and the worker takes jobs. */
async function expectWhole(stack, before, restarts, write) {
  const now = await stack.containers();
  expect(now.map(({ State }) => State.Status)).toEqual(before.map(() => "running"));
  const restarted = now.filter(
    ({ Id, RestartCount }) => RestartCount > before.find((each) => each.Id === Id).RestartCount,
  );
  expect(restarted.map(({ Name }) => Name)).toHaveLength(restarts);

  const engine = await connect({ sshOptions: [] });
  const { services } = await servedRoutes(engine.getContainer(`${stack.name}-edge`));
  expect(Object.values(services["app-healthy@file"].serverStatus)).toEqual(Array(REPLICAS).fill("UP"));

  const client = unusedClient();
  const burst = Array.from({ length: REPLICAS * LIMIT }, () => stack.visit("/api/whoami", client));
  const statuses = (await Promise.all(burst)).map(({ status }) => status);
  expect(tally(statuses)).toEqual({ 200: LIMIT, 429: (REPLICAS - 1) * LIMIT });

  const written = await write("Three small words");
  expect(written.status).toBe(201);
  const { note } = written.json();
  await eventually(
    async () => expect(await stack.sql(`select words from note where id = ${note.id}`)).toBe("3"),
    20_000,
  );
}

async function hasFallenBack(stack, since) {
  const logs = (await stack.containers("app")).map(({ Id }) => run("docker", ["logs", "--since", since, Id]));
  return (await Promise.all(logs)).some(({ output }) => output.includes("store-down"));
}
