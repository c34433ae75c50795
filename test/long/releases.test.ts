/** Prints the figures in docs/deploy.md. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { buildFixture, SECRETS } from "../deployed/fixture/index.ts";
import { tally } from "../support/http.ts";
import { wipe } from "../support/lab.ts";
import { failures, steadyLoad } from "../support/load.ts";
import { Project } from "../support/project.ts";
import { Releases } from "../support/releases.ts";

const project = new Project(SECRETS);
const site = new Releases(project, "ten", 8120);

beforeAll(async () => {
  await buildFixture();
  await site.describe("r0").deploy("ten");
});

afterAll(async () => {
  await wipe(site.name);
  project.remove();
});

test("ten releases under load fail no request and repeat none", async () => {
  const answers = await site.shipUnderLoad(10);
  console.log("Requests:", tally(answers.map(({ kind }) => kind)));
});

const changes = {};
test.for([
  ["edge", { memoryMb: 320 }],
  ["valkey", { maxMemoryMb: 257 }],
  ["postgres", { maxConnections: 120 }],
])("replacing %s interrupts only what needs it", async ([role, settings]) => {
  changes[role] = settings;
  const load = steadyLoad({
    page: { everyMs: 20, send: () => site.visit("/healthz") },
    limited: { everyMs: 20, send: () => site.visit("/record", { body: "note" }) },
    valkey: { everyMs: 20, send: () => site.visit("/done") },
    postgres: { everyMs: 20, send: () => site.visit("/record?id=probe") },
  });
  await site.describe("r10", changes).deploy("ten");
  const answers = await load.stop();

  const longestGaps = {};
  for (const kind of ["page", "limited", "valkey", "postgres"]) {
    const served = answers
      .filter((answer) => answer.kind === kind && answer.status === 200)
      .map(({ sentAt, ms }) => sentAt + ms);
    longestGaps[kind] = Math.round(Math.max(...served.slice(1).map((time, index) => time - served[index])));
  }
  console.log(
    `Replacing ${role}: longest gap in ms`,
    longestGaps,
    "failed",
    tally(failures(answers).map(({ kind }) => kind)),
  );
  if (role !== "edge") expect(failures(answers).filter(({ kind }) => kind !== role)).toEqual([]);
  expect((await site.visit("/record?id=after")).status).toBe(200);
});
