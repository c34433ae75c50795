/** A release that is healthy and broken undoes itself. test/long/watch.test.ts has the rarer cases. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { flakySite } from "../support/flaky-site.ts";
import { succeeded } from "../support/project.ts";

const site = flakySite("watch", 8520);
const visitors = {
  page: { everyMs: 15, send: () => site.visit("/page") },
  slow: { everyMs: 0, send: () => site.visit("/slow") },
};

beforeAll(async () => succeeded(await site.ship("good")));
afterAll(site.remove);

test("one whose home page fails gets no visitor", async () => {
  const { code, output, answers } = await site.under(visitors, () =>
    site.ship("blank", { HOME_STATUS: "500" }),
  );
  expect(output).toMatch(
    /answers \/ with 500, and the serving one answers it with 200.*Error in blank.*Still serving/s,
  );
  expect([code, answers.filter(({ text }) => text !== "good")]).toEqual([1, []]);
});

test("one that fails a fifth of requests is undone within 200, and the way back fails none", async () => {
  const { code, output, answers } = await site.under(visitors, () => site.ship("bad", { FAILS: "0.2" }));
  expect(output).toMatch(
    /was undone: \d+ of \d+ requests got 5xx .*Failed most: GET \/page.*Error in bad.*Still serving/s,
  );
  const reached = answers.filter(({ text }) => text === "bad");
  console.log(`${reached.length} requests reached it.\n${output}`);
  expect([code, reached.length > 0, reached.length <= 200]).toEqual([1, true, true]);
  expect(answers.filter(({ status, text }) => status !== 200 && text !== "bad")).toEqual([]);
  expect((await site.visit("/page")).text).toBe("good");
});
