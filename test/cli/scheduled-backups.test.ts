/** Which backup a restore picks, and what status says of the records. */
import { describe, expect, test } from "vitest";
import { backupsIn, choose, parseChoice } from "../../cli/backups/repository/catalog.ts";
import { backupProblems, backupStatus } from "../../cli/backups/status.ts";
import { parseBackupRecords } from "../../cli/host/backups/records.ts";

const seconds = (time) => Date.parse(`2026-03-02T${time}Z`) / 1000;
const run = (started, ended, files, of = "shop") =>
  files.map((file) => ({
    id: `${started} ${file}`,
    time: `2026-03-02T${ended}.123456789Z`,
    ...{ hostname: "series", paths: [`/${file}`], tags: [`of:${of}`, `run:${seconds(started)}-host`] },
  }));
const WHOLE = ["postgres.dump", "manifest.json"];
const ALL = backupsIn(
  JSON.stringify([
    ...run("11:17:00", "11:20:00", WHOLE),
    ...run("10:17:00", "10:20:00", WHOLE),
    ...run("12:17:00", "12:18:00", ["postgres.dump"]),
    ...run("13:17:00", "13:18:00", WHOLE, "other"),
    { id: "somebody's own", time: "2026-03-02T14:00:00+01:00", paths: ["/manifest.json"] },
  ]),
);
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

describe("status", () => {
  function problems({
    now = 5000,
    last = "m 1 1 1000 1010 0 succeeded",
    good = "1000 1010 9 1",
    problem = "",
  }) {
    const text = [now, "host", "m", "", "m 1", "", last, "free", good, 8000, problem, ""].join("\n");
    return [...backupProblems("production", backupStatus(parseBackupRecords(text)))];
  }

  test.for([
    [{ now: 8000 }, []],
    [{ last: "", good: "" }, []],
    [{ problem: "An earlier run's." }, []],
    [{ last: "m 1 1 1000" }, []],
    [{ now: 8300 }, [/overdue: the last good one is 2 h old/]],
    [{ now: 8001, last: "", good: "" }, [/overdue: this host has made none/]],
    [{ last: "m 1 1 4000 4010 3 failed", problem: "It is full." }, [/failed. It is full. "firsthop backup/]],
    [{ last: "m 1 1 4000 4010 137 failed", problem: "An earlier run's." }, [/lack of backups.memoryMb/]],
    [{ now: 9000, last: "m 1 1 4000 4010 143 timed out" }, [/overdue/, /ran past backups.timeout/]],
  ])("of %j", ([records, expected]) => {
    expect(problems(records)).toEqual(expected.map((each) => expect.stringMatching(each)));
  });
});
