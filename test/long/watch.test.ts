/** What the watch of a new release must keep, and what it must undo although it is hard to tell. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { flakySite } from "../support/flaky-site.ts";
import { succeeded } from "../support/project.ts";

const site = flakySite("watched", 8521);
const guest = flakySite("watched-guest", 8521, { domain: "guest.test", edge: { join: "firsthop-watched" } });
const pages = (options, path = "/page") => ({ page: { everyMs: 10, send: () => site.visit(path, options) } });
const ONE_VISITOR = { from: "203.0.113.251" };
const serving = async () => (await site.visit("/version")).text;

beforeAll(async () => succeeded(await site.ship("first")));
afterAll(() => site.remove().then(guest.remove));

test("a site with no traffic is not watched", async () => {
  expect(succeeded(await site.ship("quiet"))).not.toContain("Watch the new release");
});

test("a visitor who causes 500s under the new release alone cannot block it", async () => {
  const attack = async () => site.visit((await serving()) === "attacked" ? "/boom" : "/version", ONE_VISITOR);
  const outcome = await site.under({ ...pages(), attack: { everyMs: 5, send: attack } }, () =>
    site.ship("attacked"),
  );
  expect(succeeded(outcome)).toContain("Those errors are one visitor's");
  expect(await serving()).toBe("attacked");
});

test("a broken release is undone although all its traffic is one visitor's, and again at a second try", async () => {
  for (const _ of ["first", "second"]) {
    const { code, output } = await site.under(pages(ONE_VISITOR), () => site.ship("bad", { FAILS: "0.2" }));
    expect([code, output]).toEqual([1, expect.stringMatching(/Asked for \/page directly, it failed \d+ of/)]);
  }
  expect(await serving()).toBe("attacked");
});

test("it is undone under cdktf deploy too, for writes that cannot be replayed", async () => {
  const { code, output, answers } = await site.under(pages({ json: {} }), () =>
    site.describe("worse", { FAILS: "0.2" }).tryDeploy("watched"),
  );
  expect([code, output]).toEqual([1, expect.stringContaining("The new release was undone")]);
  expect(answers.filter(({ text }) => text === "worse").length).toBeLessThanOrEqual(200);
  expect(await serving()).toBe("attacked");
});

test("watch: false ships a broken release, which does not block a partial fix", async () => {
  const broken = { FAILS: "0.6", HOME_STATUS: "500" };
  succeeded(await site.under(pages(), () => site.ship("broken", broken, { watch: false })));
  succeeded(await site.under(pages(), () => site.ship("better", { ...broken, FAILS: "0.3" })));
  expect(await serving()).toBe("better");
});

test("a guest is judged by its own requests", async () => {
  succeeded(await guest.ship("good"));
  const visit = { everyMs: 10, send: () => guest.visit("/page", { headers: { host: "guest.test" } }) };
  const load = { ...pages(), visit };
  expect(succeeded(await guest.under(load, () => guest.ship("fine")))).toMatch(/is kept: 0 of \d+/);
  expect((await guest.under(load, () => guest.ship("bad", { FAILS: "0.2" }))).output).toContain("was undone");
});

test("a request of two minutes that began before the switch is answered by the old release", async () => {
  succeeded(await site.ship("before"));
  const report = site.visit("/report", { signal: AbortSignal.timeout(180_000) });
  succeeded(await site.ship("after"));
  expect([(await report).text, await serving()]).toEqual(["before", "after"]);
});

test("thirty good releases of an app with 1% of errors are all kept", async () => {
  const failing = (count) =>
    site.visit(Math.sin(count) * 1e4 - Math.floor(Math.sin(count) * 1e4) < 0.01 ? "/boom" : "/version");
  succeeded(await site.ship("r0"));
  await site.under({ page: { everyMs: 10, send: failing } }, async () => {
    for (let release = 1; release <= 30; release++)
      expect(succeeded(await site.ship(`r${release}`, {}, { replicas: 1 }))).toContain("The release is kept");
  });
});
