import { expect, test } from "vitest";
import { componentsOf } from "../../stacks/components/index.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { readRecord, recordOf } from "../../stacks/record.ts";
import { secretNames } from "../../stacks/secrets/names.ts";
import { clashesWith } from "../../traefik/sites.ts";

const read = (more, id = "edge") => readDescription(id, { app: false, ...more });

test.for(["edge", "dev"])("%s with app: false is finished, and is only a Traefik", (id) => {
  const { environment, problems, missing } = read({ postgres: false, workers: {} }, id);
  expect([...problems, ...missing]).toEqual([]);
  for (const each of [environment, readRecord(recordOf(environment))])
    expect(componentsOf(each).map(({ name }) => name)).toEqual(["edge"]);
  expect(secretNames(environment)).toEqual([]);
});

test("one that merely lacks an app is unfinished", () => {
  expect(readDescription("edge", { domain: "example.com" }).missing).toEqual([
    { path: "edge.app.image", message: expect.stringContaining("app: false") },
  ]);
});

test.for([
  ["domain", { domain: "example.com" }],
  ["workers", { workers: { jobs: { command: ["work"] } } }],
  ["schedules", { schedules: { sweep: { cron: "0 3 * * *", command: ["sweep"] } } }],
  ["accessories", { accessories: { search: { image: "team/search:1.2.3" } } }],
  ["valkey", { valkey: {} }],
  ["postgres", { postgres: "external" }],
  ["limits", { limits: { deny: ["192.0.2.1"] } }],
  ["basicAuth", { basicAuth: { user: "team", passwordSecret: "SITE_PASSWORD" } }],
  ["swarm", { swarm: true }],
  ["edge.join", { edge: { join: "other" } }],
])("%s needs an app", ([path, more]) => {
  expect(read(more).problems).toContainEqual({
    path: `edge.${path}`,
    message: expect.stringContaining("and app is false"),
  });
});

test("it can share its own wildcard certificate with a guest, and not force it on one", () => {
  const certificateNames = ["*.example.com"];
  const owner = { name: "edge", id: "edge", domains: [], certificateNames };
  const guest = { name: "blog", id: "blog", domains: ["*.example.com"] };
  expect(clashesWith({ ...guest, certificateNames }, [owner])).toEqual([]);
  expect(clashesWith(guest, [owner])).toHaveLength(1);
});
