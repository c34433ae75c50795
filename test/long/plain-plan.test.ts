/** Makes each hand change alone, and shows which of them a plain `terraform plan` misses. */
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

const site = new Site("plain", 8420);
let stack;
const PLAIN_PLAN = {
  "creates container": [
    "container-missing",
    "container-replaced",
    "image",
    "command",
    "env",
    "labels",
    "published-ports",
    "mounts",
    "user",
    "privileges",
    "writable-root",
    "health-check",
    "logging",
    "name-resolution",
  ],
  "no changes": [
    "container-stopped",
    "container-paused",
    "container-unhealthy",
    "container-files",
    "not-answering",
    "network-attached",
    "network-detached",
    "network-alias",
    "valkey-config",
    "valkey-acl",
    "postgres-config",
    "postgres-access",
    "postgres-role",
    "postgres-extension",
    "routes-file",
    "routes-extra-file",
    "routes-served",
    "stray-container",
    "foreign-container",
    "foreign-mount",
    "certificate",
  ],
  "replaces container": ["container-renamed", "image-retagged"],
  "updates container": ["restart-policy", "resource-limits"],
  "creates network, replaces container": ["network-missing", "network-replaced"],
  "creates container, creates volume": ["volume-missing"],
  "creates container, deletes container": ["unfinished-deploy"],
};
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
    expect(PLAIN_PLAN[plan]).toContain(change.kind);
  },
);
