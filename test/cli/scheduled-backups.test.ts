/** Which backup a restore picks, and what status says of the records. */
import { describe, expect, test } from "vitest";
import { backupsIn } from "../../agent/backups/catalog.ts";
import { ResticError } from "../../agent/backups/restic.ts";
import { unwantedSnapshots } from "../../agent/backups/retention.ts";
import { backupProblems, backupStatus } from "../../agent/backups/status.ts";
import { choose, mergePlaces, parseChoice } from "../../cli/backups/repository/choose.ts";

const seconds = (time) => Date.parse(`2026-03-02T${time}Z`) / 1000;
const run = (started, ended, files, of = "shop") =>
  files.map((file) => ({
    id: `${started} ${file}`,
    time: `2026-03-02T${ended}.123456789Z`,
    ...{ hostname: "series", paths: [`/${file}`], tags: [`of:${of}`, `run:${seconds(started)}-host`] },
  }));
const WHOLE = ["postgres.dump", "manifest.json"];
const ALL = backupsIn([
  ...run("11:17:00", "11:20:00", WHOLE),
  ...run("10:17:00", "10:20:00", WHOLE),
  ...run("12:17:00", "12:18:00", ["postgres.dump"]),
  ...run("13:17:00", "13:18:00", WHOLE, "other"),
  { id: "somebody's own", time: "2026-03-02T14:00:00+01:00", paths: ["/manifest.json"] },
]);
const pick = (options) => choose(ALL, "shop", parseChoice(options, seconds("13:00:00") * 1000));

test.for([
  [{}, "11:17:00"],
  [{ of: " Other " }, "13:17:00"],
  [{ before: "2026-03-02T11:20:00Z" }, "11:17:00"],
  [{ before: "2026-03-02 11:19" }, "10:17:00"],
  [{ before: " 2026-03-02t12:19+0100 " }, "10:17:00"],
  [{ before: "2026-03-02 11:30:00 utc" }, "11:17:00"],
  [{ before: "2026-03-03" }, "11:17:00"],
  [{ before: "2H" }, "10:17:00"],
])("%j picks the backup of %s", ([options, started]) => {
  expect(pick(options).snapshots["postgres.dump"]).toBe(`${started} postgres.dump`);
});

test.for([
  [{ before: "2026-03-02" }, "The oldest ended at 2026-03-02T10:20:00Z"],
  [{ of: "shops" }, "pass --of with one of: other, shop"],
  ...["yesterday", "03/02/2026", "2026-02-30", "2026-03-02 25:00", "1772450000", ""].map((before) => [
    { before },
    `--before "${before}" is not a time`,
  ]),
])("%j is refused", ([options, message]) => {
  expect(() => pick(options)).toThrow(message);
});

test("the host's own backups count only where they continue a series in the repository", () => {
  const [newer, older] = ALL.filter(({ of }) => of === "shop");
  const onHost = [newer, older].map((each) => ({ ...each, isLocal: true }));
  expect(mergePlaces(onHost, [older])).toEqual([onHost[0], older]);
  expect(mergePlaces([{ ...newer, series: "a new host" }], [older])).toEqual([older]);
  expect(mergePlaces(onHost, [])).toEqual(onHost);
});

describe("a tidy-up", () => {
  const NONE = { last: 1, hourly: 0, daily: 0, weekly: 0, monthly: 0 };
  const at = (time, files = WHOLE, host = "host") =>
    files.map((file) => ({
      id: `${time} ${file}`,
      time: `${time}:00Z`,
      paths: [`/${file}`],
      tags: ["of:shop", `run:${Date.parse(`${time}Z`) / 1000}-${host}`],
    }));
  // The 1st of March 2026 is a Sunday.
  const TIMES = [
    "2026-02-20T10:17",
    "2026-02-28T10:17",
    "2026-03-01T23:17",
    "2026-03-02T09:17",
    "2026-03-02T10:17",
    "2026-03-02T10:47",
  ];

  test.for([
    [{ last: 2 }, [4, 5]],
    [{ hourly: 2 }, [3, 5]],
    [{ daily: 3 }, [1, 2, 5]],
    [{ weekly: 2 }, [2, 5]],
    [{ monthly: 2 }, [1, 5]],
    [{ monthly: 3 }, [0, 1, 5]],
  ])("with %j keeps the backups %j, whole", ([keep, kept]) => {
    const unwanted = unwantedSnapshots(
      TIMES.flatMap((time) => at(time)),
      { ...NONE, ...keep },
    );
    const gone = TIMES.filter((_, index) => !kept.includes(index));
    expect(unwanted).toEqual(gone.flatMap((time) => at(time)).map(({ id }) => id));
  });

  test("spares a run that another host may still be writing", () => {
    const now = new Date().toISOString().slice(0, 16);
    const unfinished = [
      ...at(now, ["ours"]),
      ...at(now, ["theirs"], "other"),
      ...at(TIMES[0], ["abandoned"], "other"),
    ];
    expect(unwantedSnapshots(unfinished, NONE, "host")).toEqual([`${now} ours`, `${TIMES[0]} abandoned`]);
  });
});

test("a word in the repository's address is not taken for the cause of a failure", () => {
  const address = "s3:https://s3.example.com/quotations";
  const said = [
    `Fatal: unable to open repository at ${address}: Get "https://s3.example.com/quotations/?location=": dial tcp: i/o timeout`,
  ];
  expect(new ResticError(address, 1, said).message).toContain("cannot be reached from the host");
});

test.for([
  [8000, {}, []],
  [8300, {}, [/overdue: the last good one is 2 h old/]],
  [8001, { lastGood: undefined }, [/overdue: this host has made none/]],
  [5000, { failure: "It is full." }, [/failed. It is full. "firsthop backup/]],
])("status at %d of %j", ([now, changes, expected]) => {
  const report = {
    lastGood: { started: 1000, ended: 1010, bytes: 9, uploaded: 1 },
    due: 8000,
    warnings: [],
    ...changes,
  };
  expect([...backupProblems("production", backupStatus(report, now))]).toEqual(
    expected.map((each) => expect.stringMatching(each)),
  );
});
