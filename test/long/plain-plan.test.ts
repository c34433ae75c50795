/** Makes each hand change alone, and holds the table in docs/drift.md to what a plain plan says of it. */
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stackOf, synthesizeProject } from "../../cli/project/project.ts";
import { survey } from "../../cli/review/drift/survey.ts";
import { buildFixture } from "../deployed/fixture/index.ts";
import {
  FAILED_RELEASE,
  findingFor,
  IN_PLACE,
  LOCKED_OUT,
  RECREATED,
  REMOVED,
  Site,
} from "../support/hand-changes.ts";
import { REPO } from "../support/run.ts";

const site = new Site("plain", 8420);
let stack;
const VERBS = { create: "creates", update: "updates", replace: "replaces", delete: "deletes" };

beforeAll(async () => {
  await buildFixture();
  await site.deploy();
  stack = stackOf(await synthesizeProject(site.project.directory), site.id);
  await site.healthy();
});
afterAll(() => site.remove());

async function plainPlan() {
  const { code, stdout, output } = await site.project.terraform(site.id, "plan", "-json");
  expect(code, output).toBe(0);
  const changes = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .filter(({ type }) => type === "planned_change")
    .map(({ change }) => change);
  const said = changes
    .filter(({ resource }) => resource.resource_type.startsWith("docker_"))
    .map(({ action, resource }) => `${VERBS[action]} ${resource.resource_type.replace("docker_", "")}`);
  return [...new Set(said)].sort().join(", ") || (changes.length > 0 ? "repeats a step" : "no changes");
}

// Each copy starts from the first container's settings, so these need no undoing in between.
const recreated = RECREATED.map((change, index) => ({
  ...change,
  make: () => site.recreate(site.container("app"), [change.edit]),
  undo: index < RECREATED.length - 1 ? () => {} : undefined,
}));

test.for([...IN_PLACE, LOCKED_OUT, ...recreated, ...REMOVED, { ...FAILED_RELEASE, undo: () => {} }])(
  "$kind",
  async (change) => {
    await change.make(site);
    await change.settle?.(site);
    const [plan, { drift }] = await Promise.all([plainPlan(), survey(site.project.directory, stack)]);
    console.log(`${change.kind}: ${plan} (drift: ${[...new Set(drift.map(({ kind }) => kind))].join(", ")})`);
    if (change.undo) await change.undo(site);
    else expect(await site.drift("--repair", "--yes")).toMatchObject({ code: 0, drift: [] });

    expect(drift).toContainEqual(findingFor(change));
    const row = readFileSync(`${REPO}/docs/drift.md`, "utf8")
      .split("\n")
      .find((line) => line.startsWith(`| \`${change.kind}\` `));
    expect(row?.split("|").at(-2).trim()).toBe(plan);
  },
);
