/** The commands' idea of when a schedule is due, and the scheduler's on real busybox, against the library's. */
import { Cron } from "croner";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { nextTicks, ticksOf } from "../../agent/schedules/ticks.ts";
import { CRON_OPTIONS, cronFault } from "../../stacks/schedules/cron.ts";
import { LAST_TICK_AWK } from "../../stacks/schedules/scheduler.ts";
import { timetableOf } from "../../stacks/schedules/timetable.ts";
import { BUSYBOX } from "../support/lab.ts";
import { must } from "../support/run.ts";

const minute = (time) => Date.parse(time) / 60_000;
const iso = (tick) => new Date(tick * 60_000).toISOString().replace(":00.000", "");
const NOW = minute("2027-01-01T00:00Z");

/** With changes at midnight, by half an hour and by two hours, and offsets that are no whole hours. */
const ZONES = [
  ...["UTC", "Europe/Lisbon", "America/New_York", "America/Santiago", "America/Havana", "Asia/Kathmandu"],
  ...["Australia/Lord_Howe", "Pacific/Chatham", "Antarctica/Troll", "Africa/Casablanca"],
];

async function onBusybox(timetable, after, until) {
  const backwards = `until=$3
while tick=$("${BUSYBOX}" awk "$0" "$1" $2 $until) && [ -n "$tick" ]; do echo $tick; until=$((tick - 1)); done`;
  const args = [
    "sh",
    "-c",
    backwards,
    LAST_TICK_AWK,
    JSON.stringify(timetable),
    String(after),
    String(until),
  ];
  const printed = await must(BUSYBOX, args, { env: { TZ: "UTC0" } });
  return printed.split("\n").filter(Boolean).map(Number).reverse();
}

function byLibrary({ cron, timeZone }, after, until) {
  const job = new Cron(cron, { ...CRON_OPTIONS, timezone: timeZone });
  const ticks = [];
  for (
    let next = job.nextRun(new Date(after * 60_000));
    next && next <= until * 60_000;
    next = job.nextRun(next)
  )
    ticks.push(next / 60_000);
  return ticks;
}

function field(min, max, stars, likely = fc.integer({ min, max })) {
  const value = fc.oneof(likely, fc.integer({ min, max }));
  const range = fc.tuple(value, value).map((ends) => ends.sort((a, b) => a - b).join("-"));
  const stepped = fc.tuple(fc.oneof(fc.constant("*"), range), fc.integer({ min: Math.ceil(max / 6), max }));
  return fc.oneof(
    { weight: stars, arbitrary: fc.constant("*") },
    { weight: 3, arbitrary: fc.array(value, { minLength: 1, maxLength: 3 }).map(String) },
    { weight: max < 59 ? 1 : 0, arbitrary: range },
    stepped.map((parts) => parts.join("/")),
  );
}

const nearAChange = fc.constantFrom(23, 0, 1, 2, 3);
const crons = fc
  .tuple(
    field(0, 59, 0, fc.constant(0)),
    field(0, 23, 1, nearAChange),
    field(1, 31, 16),
    field(1, 12, 40),
    field(0, 6, 16),
  )
  .map((fields) => fields.join(" "))
  .filter((cron) => !cronFault(cron));

test("all three agree, around changes of the clocks and on ordinary days", async () => {
  const seen = { ticks: 0, atChanges: 0 };
  const agree = async (cron, timeZone, pick) => {
    const timetable = timetableOf({ cron, timeZone }, NOW);
    const change = timetable[6].filter((each) => each > NOW)[pick % 16];
    const middle = change && pick % 5 > 0 ? change : NOW + pick * 4999;
    const [after, until] = [middle - 600, middle + 840];
    const expected = byLibrary({ cron, timeZone }, after, until).map(iso);
    expect([...ticksOf(timetable, after, until)].map(iso)).toEqual(expected);
    expect((await onBusybox(timetable, after, until)).map(iso)).toEqual(expected);
    seen.ticks += expected.length;
    seen.atChanges += Number(expected.includes(iso(change ?? 0)));
  };
  const property = fc.asyncProperty(crons, fc.constantFrom(...ZONES), fc.nat(1000), agree);
  await fc.assert(property, { seed: 15, numRuns: 100 });
  expect(seen.ticks).toBeGreaterThan(300);
  expect(seen.atChanges).toBeGreaterThan(5);
});

test.each([
  ["a time that is skipped", "30 1 * * *", "2027-03-28T00:00Z", ["01:00"]],
  ["two times that are skipped", "15,45 1 * * *", "2027-03-28T00:00Z", ["01:00"]],
  ["a time that is repeated", "30 1 * * *", "2027-10-31T00:00Z", ["00:30"]],
  ["a rhythm, in the repeat", "30 * * * *", "2027-10-31T00:00Z", ["00:30", "01:30", "02:30"]],
  ["a rhythm, in the gap", "30 * * * *", "2027-03-28T00:00Z", ["00:30", "01:30", "02:30"]],
])("Lisbon: %s", async (_name, cron, from, expected) => {
  const window = [timetableOf({ cron, timeZone: "Europe/Lisbon" }, NOW), minute(from), minute(from) + 180];
  for (const ticks of [[...ticksOf(...window)], await onBusybox(...window)])
    expect(ticks.map((tick) => iso(tick).slice(11, 16))).toEqual(expected);
});

test("the next runs of a leap day are found, years ahead", () => {
  const timetable = timetableOf({ cron: "0 12 29 FEB *", timeZone: "Asia/Tokyo" }, NOW);
  expect(nextTicks(timetable, NOW, 3).map(iso)).toEqual(
    [2028, 2032, 2036].map((year) => `${year}-02-29T03:00Z`),
  );
});
