/** Scheduled backups in a description: what is refused, who gets their secrets, and what a reviewer is told. */

import { describe, expect, test } from "vitest";
import { compareWithBase } from "../../cli/review/plan/compare.ts";
import { reviewOf } from "../../cli/review/plan/review.ts";
import { lostHostWarnings } from "../../stacks/backups/warning.ts";
import { componentsOf } from "../../stacks/components/index.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { listProblems } from "../../stacks/description/problems.ts";
import { checkStack } from "../../stacks/invariants/check.ts";
import { longestGap } from "../../stacks/schedules/timetable.ts";
import { secretNames } from "../../stacks/secrets/names.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const BACKUPS = { repository: "s3:https://s3.example.com/shop", secrets: ["AWS_SECRET_ACCESS_KEY"] };
const backups = (changes) => ({ backups: { ...BACKUPS, ...changes } });
const app = (changes) => ({ app: { ...MINIMAL.app, ...changes } });
const read = (changes, id = "production") => readDescription(id, { ...MINIMAL, ...changes });
const synth = inProcessSynth({ reportOnly: true });

test.for([
  [backups({ repository: "/var/backups" }), /backups.repository: "\/var\/backups" is not an off-site/],
  [backups({ repository: "s3://bucket/path" }), /Start with s3:, .*as in "s3:https:/],
  [backups({ repository: "rest:https://ann:hunter2@example.com/" }), /holds a password/],
  [backups({ repository: undefined }), /backups.repository: .*none is named/],
  [backups({ cron: "hourly" }), /backups.cron: /],
  [backups({ keep: { last: 0 } }), /backups.keep.last: 0 is out of range/],
  [backups({ keep: { yearly: 1 } }), /backups.keep.yearly: There is no such setting/],
  [backups({ env: { RESTIC_PASSWORD: "plain" } }), /RESTIC_PASSWORD comes from/],
  [
    { ...backups(), ...app({ secrets: ["AWS_SECRET_ACCESS_KEY"] }) },
    /could read or delete the backups.*BACKUP_AWS/,
  ],
  [{ ...backups(), ...app({ env: { A: { from: "secrets.BACKUP_PASSWORD" } } }) }, /gets BACKUP_PASSWORD too/],
  [{ ...backups(), postgres: "external", valkey: "external" }, /nothing to back up/],
])("%j is refused", ([changes, message]) => {
  expect(listProblems(read(changes).problems)).toMatch(message);
});

test("a repository as it is pasted reads like a clean one", () => {
  const { environment } = read(backups({ repository: " S3:https://s3.example.com/Shop\r\n" }));
  expect(environment.backups.repository).toBe("s3:https://s3.example.com/Shop");
});

test.for([{}, { swarm: true }])(
  "with %j, the invariants hold and only the backup has the bucket's key",
  (changes) => {
    const own = { env: { AWS_SECRET_ACCESS_KEY: { from: "secrets.BUCKET_KEY" } }, secrets: [] };
    const { json, environment } = synth({
      ...backups(own),
      app: { secrets: ["AWS_SECRET_ACCESS_KEY"] },
      ...changes,
    });
    expect(checkStack(json, environment, {}).findings).toEqual([]);
    const all = Object.entries(json.resource.docker_container ?? json.resource.docker_service);
    expect(all.filter(([, each]) => JSON.stringify(each).includes("BUCKET_KEY")).map(([id]) => id)).toEqual([
      "agent",
    ]);
  },
);

describe("a review", () => {
  const review = (from, to) => {
    const [base, stack] = [synth(from), synth(to)];
    return reviewOf(stack, compareWithBase(stack, base));
  };

  test("says what new backups do, and restarts no store for them", () => {
    const { changes, restarts, dataAtRisk } = review({ backups: false }, backups());
    expect(changes).toEqual([
      expect.stringMatching(/a new schedule of backups: .*s3.example.com.*48 hourly/),
    ]);
    expect(restarts.join()).not.toMatch(/Postgres|Valkey/);
    expect(dataAtRisk).toEqual([]);
  });

  test.for([
    [{}, /no longer copied off the host/],
    [{ backups: false }, /turned OFF/],
    [backups({ keep: { daily: 7 } }), /keep.daily` drops from 14 to 7, so the next backup DELETES/],
    [backups({ cron: "0 3 * * *" }), /up to 1440 minutes apart, not 60/],
    [backups({ repository: "s3:https://s3.example.com/other" }), /another repository/],
  ])("flags %j", ([changes, risk]) => {
    expect(review(backups(), changes).dataAtRisk).toEqual([expect.stringMatching(risk)]);
  });

  test("finds no risk in keeping more, or in backing up more often", () => {
    const { dataAtRisk, restarts } = review(
      backups(),
      backups({ keep: { daily: 30 }, cron: "*/15 * * * *" }),
    );
    expect([dataAtRisk, restarts]).toEqual([[], [expect.stringMatching(/^the agent/)]]);
  });
});

test.for([
  ["production", {}, true],
  [
    "production",
    { postgres: "external", valkey: "external", ...app({ volumes: { uploads: "/data" } }) },
    true,
  ],
  ["production", { postgres: "external", valkey: "external" }, false],
  ["production", { backups: false }, false],
  ["dev", {}, false],
  ["dev", backups(), true],
])("%s with %j keeps backups: %j", ([id, changes, keeps]) => {
  expect(Boolean(read(changes, id).environment.backups)).toBe(keeps);
});

test("backups on the host need no secret, and no way out", () => {
  const { environment } = read({});
  expect(secretNames(environment)).toEqual(secretNames(read({ backups: false }).environment));
  expect(componentsOf(environment).find(({ id }) => id === "agent").workload.networks).toEqual(["metrics"]);
});

test.for([
  ["production", {}, "the database and Valkey's queues and keys"],
  [
    "shop",
    { postgres: "external", valkey: "external", ...app({ volumes: { uploads: "/data" } }) },
    "app.volumes.uploads",
  ],
  ["production", backups()],
  ["production", { backups: false }],
])("check's warning for %s with %j", ([id, changes, lost]) => {
  const warnings = lostHostWarnings(read(changes, id).environment);
  expect(warnings).toEqual(lost ? [expect.stringContaining(`would take ${lost} with it`)] : []);
});

test.for([
  ["* * * * *", 1],
  ["17 * * * *", 60],
  ["0 9-17 * * *", 16 * 60],
  ["0 3 * * 1-5", 3 * 1440],
  ["0 0 1 * *", 31 * 1440],
])("%s is at most %d minutes apart", ([cron, minutes]) => {
  expect(longestGap(cron)).toBe(minutes);
});
