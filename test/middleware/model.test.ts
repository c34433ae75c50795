import * as fc from "fast-check";
import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { healthOf } from "../../middleware/store/health.ts";
import { InsuredStore } from "../../middleware/store/insured.ts";
import { MemoryStore } from "../../middleware/store/memory.ts";
import { addChecks, EXCEEDED, lockMeters, longestWait, windowMeters } from "../../middleware/store/meter.ts";
import { ValkeyStore } from "../../middleware/store/valkey.ts";
import { valkeyForFile } from "./harness.ts";

const valkey = valkeyForFile();
const START = 1_800_000_000_000;
const ROOMY = 2 ** 30;

/** The reference: keep every admitted hit, and count. */
class Model {
  hits = new Map();

  within({ meter, key }, now) {
    return (this.hits.get(key) ?? []).filter((time) => time > now - meter.windowMs);
  }

  wait(check, now) {
    const blocking = this.within(check, now).at(-check.meter.limit);
    return blocking === undefined ? 0 : blocking + check.meter.windowMs - now;
  }

  record({ key }, now) {
    this.hits.set(key, [...(this.hits.get(key) ?? []), now]);
  }

  decide(checks, now) {
    const wait = Math.max(
      0,
      ...checks.filter(({ meter }) => !meter.shadow).map((check) => this.wait(check, now)),
    );
    if (wait > 0) return { admitted: false, wait };
    const left = checks.map((check) => {
      if (this.wait(check, now) > 0) return EXCEEDED;
      this.record(check, now);
      return check.meter.limit - this.within(check, now).length;
    });
    return { admitted: true, left };
  }
}

const summary = (checks, verdict) =>
  verdict.admitted
    ? { admitted: true, left: verdict.left }
    : { admitted: false, wait: longestWait(checks, verdict) };

const window = fc.record({
  limit: fc.integer({ min: 1, max: 8 }),
  window: fc.constantFrom("50ms", "1s", "3s"),
});
const rule = fc.record({
  windows: fc.uniqueArray(window, { minLength: 1, maxLength: 2, selector: (each) => each.window }),
  shadow: fc.constantFrom(false, false, false, true),
});
const call = fc.uniqueArray(fc.record({ rule: fc.nat(2), subject: fc.nat(2) }), {
  minLength: 1,
  selector: (each) => each.rule,
});
const pause = fc.oneof(fc.constantFrom(0, 1, 49, 50, 999, 1000, 3000), fc.nat(400));
const scenario = fc.record({
  rules: fc.array(rule, { minLength: 3, maxLength: 3 }),
  steps: fc.array(fc.record({ pause, calls: fc.array(call, { minLength: 1, maxLength: 6 }) }), {
    minLength: 10,
    maxLength: 40,
  }),
});

const stores = {
  memory: (_, clock, capBytes) => new MemoryStore(capBytes, clock),
  Valkey: (client, clock, capBytes) => new ValkeyStore(client, { capBytes, clock }),
  "Valkey behind its mirror": (client, clock, capBytes) =>
    new InsuredStore({ client, clock, capBytes, memory: new MemoryStore(capBytes, clock), report() {} }),
};

describe.each(Object.entries(stores))("%s", (name, makeStore) => {
  function connect() {
    const client = new Redis(valkey.url);
    healthOf(client).timeoutMs = 5000;
    onTestFinished(() => client.disconnect());
    return async (capBytes) => {
      await valkey.admin.flushall();
      const clock = { now: START };
      return { clock, store: makeStore(client, () => clock.now, capBytes) };
    };
  }

  /** Runs a scenario, each step's calls at once, and shows every verdict to `judge` in order. */
  async function play({ clock, store }, { rules, steps }, judge) {
    const meters = rules.map((each, index) => windowMeters("rule", `t${index}`, each));
    for (const step of steps) {
      clock.now += step.pause;
      const calls = step.calls.map((parts) =>
        parts.flatMap((part) => addChecks([], meters[part.rule], `s${part.subject}`)),
      );
      // The mirror refuses from what it knew when asked, so its waits are exact only one call at a time.
      for (const batch of name.includes("mirror") ? calls.map((each) => [each]) : [calls]) {
        const verdicts = await Promise.all(batch.map((checks) => store.decide(checks)));
        for (const [index, checks] of batch.entries()) judge(checks, verdicts[index], clock.now);
      }
    }
  }

  test("gives the reference model's verdicts, counts and waits", async () => {
    const fresh = connect();
    const seen = { true: 0, false: 0 };
    const property = fc.asyncProperty(scenario, async (input) => {
      const model = new Model();
      await play(await fresh(ROOMY), input, (checks, verdict, now) => {
        seen[verdict.admitted] += 1;
        expect(summary(checks, verdict)).toEqual(model.decide(checks, now));
      });
    });
    await fc.assert(property, { seed: 20_261_225, numRuns: 40 });
    expect(Math.min(seen.true, seen.false)).toBeGreaterThan(300);
  });

  test("never over-admits when it is at its cap", async () => {
    const fresh = connect();
    const property = fc.asyncProperty(
      scenario,
      fc.integer({ min: 1, max: 3000 }),
      async (input, capBytes) => {
        const model = new Model();
        await play(await fresh(capBytes), input, (checks, verdict, now) => {
          for (const check of verdict.admitted ? checks.filter(({ meter }) => !meter.shadow) : []) {
            expect(model.wait(check, now)).toBe(0);
            model.record(check, now);
          }
        });
      },
    );
    await fc.assert(property, { seed: 7, numRuns: 30 });
  });

  test("a large quota never over-admits, and frees a hit at most 1% of the window late", async () => {
    const { clock, store } = await connect()(ROOMY);
    const [meter] = windowMeters("quota", "q", { limit: 1200, window: "30d" });
    const [check] = addChecks([], [meter], "key");
    const stretched = { ...check, meter: { ...meter, windowMs: meter.windowMs * 1.01 } };
    const model = new Model();
    let refusals = 0;
    for (const gap of await fc.sample(fc.nat(meter.windowMs / 100), { seed: 3, numRuns: 450 })) {
      clock.now += gap;
      for (const verdict of await Promise.all(Array.from({ length: 10 }, () => store.decide([check])))) {
        if (verdict.admitted) {
          expect(model.wait(check, clock.now)).toBe(0);
          model.record(check, clock.now);
        } else {
          refusals += 1;
          expect(longestWait([check], verdict)).toBeLessThanOrEqual(model.wait(stretched, clock.now));
        }
      }
    }
    expect(refusals).toBeGreaterThan(100);
    expect(await valkey.admin.strlen(check.key)).toBeLessThanOrEqual(5 + 102 * 10);
  });

  test("locks as the reference model does", async () => {
    const fresh = connect();
    const meters = lockMeters({ after: 3, first: "100ms", max: "700ms", forgetAfter: "2s", shadow: false });
    const step = fc.record({ pause, outcome: fc.constantFrom(...Array(7).fill("failure"), "success") });
    let locks = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 30, maxLength: 60 }), async (steps) => {
      const { clock, store } = await fresh(ROOMY);
      let failures = 0;
      let lockedUntil = 0;
      for (const { pause, outcome } of steps) {
        clock.now += pause;
        if (clock.now >= lockedUntil + 2000) failures = 0;
        const checks = addChecks([], [meters.lock], "account");
        const wait = longestWait(checks, await store.decide(checks));
        expect(wait).toBe(Math.max(0, lockedUntil - clock.now));
        locks += Number(wait > 0);
        if (wait > 0) continue;
        await store.decide(addChecks([], [meters[outcome]], "account"));
        failures = outcome === "success" ? 0 : failures + 1;
        lockedUntil = clock.now + (failures < 3 ? 0 : Math.min(700, 100 * 2 ** (failures - 3)));
      }
    });
    await fc.assert(property, { seed: 11, numRuns: 15 });
    expect(locks).toBeGreaterThan(30);
  });
});
