/** A cron line is read as Vixie cron and cronie read it, or is refused with spellings that are. */
import { expect, test } from "vitest";
import { nextTicks } from "../../agent/schedules/ticks.ts";
import { localTime } from "../../agent/text.ts";
import { nextRuns } from "../../cli/schedules/plan.ts";
import { backupWork } from "../../stacks/backups/agent.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { plainText } from "../../stacks/record.ts";

const NOW = Date.parse("2027-01-01T00:30Z");
const read = (changes) =>
  readDescription("production", { domain: "example.com", app: { image: "team/app:1.4.2" }, ...changes });
const scheduled = (cron, timeZone) => ({ schedules: { job: { cron, timeZone, command: ["work"] } } });
const spellingsIn = ({ message }) => [...message.matchAll(/(?:Write|or) "(.*?)"/g)].map(([, line]) => line);

test.for([
  ["@hourly", "2027-01-01 01:00", "2027-01-01 02:00"],
  ["@daily", "2027-01-02 00:00", "2027-01-03 00:00"],
  [" @Midnight\n", "2027-01-02 00:00", "2027-01-03 00:00"],
  ["@weekly", "2027-01-03 00:00", "2027-01-10 00:00"],
  ["@monthly", "2027-02-01 00:00", "2027-03-01 00:00"],
  ["@yearly", "2028-01-01 00:00", "2029-01-01 00:00"],
  ["@annually", "2028-01-01 00:00", "2029-01-01 00:00"],
  ["0 0 1-7 * +*/7", "2027-01-03 00:00", "2027-02-07 00:00"],
  ["0 0 1-7 * +sun", "2027-01-03 00:00", "2027-02-07 00:00"],
  ["0 0 1-7 * 0-7/7", "2027-01-02 00:00", "2027-01-03 00:00"],
  ["0 0 */2 * *", "2027-01-03 00:00", "2027-01-05 00:00"],
  ["0 0 *,5 * MON", "2027-01-04 00:00", "2027-01-11 00:00"],
  ["0 0 */1 * */1", "2027-01-02 00:00", "2027-01-03 00:00"],
  ["0 0 * * SAT-SUN", "2027-01-02 00:00", "2027-01-03 00:00"],
  ["0 0 29 2 +MON", "2044-02-29 00:00", "2072-02-29 00:00"],
])("%j runs at %s and %s, in the plan and for the agent's backups", ([cron, ...times]) => {
  const { environment, problems } = read({ ...scheduled(cron), backups: { cron } });
  expect(problems).toEqual([]);
  const moments = times.map((time) => Date.parse(`${time}Z`));
  expect(nextRuns(environment, NOW)[0]).toContain(
    `: ${moments.map((at) => localTime(at, "UTC")).join(", then ")}`,
  );
  const config = JSON.parse(plainText(backupWork(environment, environment.backups).env.FIRSTHOP_AGENT));
  const ticks = nextTicks(config.timetable, NOW / 60_000, 2);
  expect(ticks.map((tick) => tick * 60_000)).toEqual(moments);
  expect(config.overdueAfterSeconds).toBeGreaterThan(3600);
});

test.for([
  ["0 0 1-7 * */7", "0 0 1-7 * +*/7", "0 0 1-7 * 0-7/7"],
  ["0 0 */2 * MON", "0 0 */2 * +MON", "0 0 1-31/2 * MON"],
  ["0 0 */1 * 1-5", "0 0 */1 * +1-5", "0 0 1-31/1 * 1-5"],
  ["0 0 */2 * */2", "0 0 */2 * +*/2", "0 0 1-31/2 * 0-7/2"],
])("%s is refused, for %s or %s", ([cron, ...spellings]) => {
  const problemsOf = (line) => read({ ...scheduled(line), backups: { cron: line } }).problems;
  expect(problemsOf(cron).map(spellingsIn)).toEqual([spellings, spellings]);
  expect(spellings.flatMap(problemsOf)).toEqual([]);
});

test.for([
  ["0 0 * * 0-SUN", "ends in SUN"],
  ["0 0 * * MON-SUN/2", "ends in SUN"],
  ["0 0 +1 * MON", "has more than numbers"],
  ["0 0 1 * MON,+TUE", "has more than numbers"],
  ["0 0 30 2 +MON", "would never run"],
  ["@every 5m", "names no times"],
])("%s is refused", ([cron, words]) => {
  expect(read(scheduled(cron)).problems).toMatchObject([{ message: expect.stringContaining(words) }]);
});

test.for([
  ["30 1-5/2 * * *", ["30 1,3,5 * * *"]],
  ["0-59/20 1 * * *", ["0,20,40 1 * * *", "*/20 1 * * *"]],
  ["30 0-2/1 * * *", ["30 0,1,2 * * *", "30 */24,1,2 * * *"]],
])("%s is refused only where a change of the clocks would show the difference", ([cron, spellings]) => {
  const problemsOf = (line, zone = "Europe/Lisbon") => read(scheduled(line, zone)).problems;
  expect(problemsOf(cron).map(spellingsIn)).toEqual([spellings]);
  expect(spellings.flatMap((line) => problemsOf(line))).toEqual([]);
  expect([...problemsOf(cron, "UTC"), ...problemsOf("0 9-17/2 * * *")]).toEqual([]);
});
