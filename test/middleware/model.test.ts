import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  addChecks,
  LEASE_MS,
  lockMeter,
  longestWait,
  metersOf,
  totalOf,
  windowMeters,
} from "../../middleware/store/meter.ts";
import { valkeyForFile } from "./harness.ts";
import { connect, Model, ROOMY, START, STORES, summary } from "./reference.ts";

const valkey = valkeyForFile();

const window = fc.record({
  limit: fc.integer({ min: 1, max: 8 }),
  window: fc.constantFrom("50ms", "1s", "3s"),
});
const rule = fc.record({
  windows: fc.uniqueArray(window, { minLength: 1, maxLength: 2, selector: (each) => each.window }),
  shadow: fc.constantFrom(false, false, false, true),
});
const call = fc.uniqueArray(
  fc.record({ rule: fc.nat(2), subject: fc.nat(2), cost: fc.constantFrom(1, 1, 1, 1, 1, 2, 3) }),
  {
    minLength: 1,
    selector: (each) => each.rule,
  },
);
const pause = fc.oneof(fc.constantFrom(0, 1, 49, 50, 999, 1000, 3000), fc.nat(400));
/** Which of the latest charges to give back, if any. */
const refund = fc.oneof({ weight: 4, arbitrary: fc.constant(null) }, fc.nat(2), fc.nat(40));
const scenario = fc.record({
  rules: fc.array(rule, { minLength: 3, maxLength: 3 }),
  steps: fc.array(fc.record({ pause, calls: fc.array(call, { minLength: 1, maxLength: 6 }), refund }), {
    minLength: 10,
    maxLength: 40,
  }),
});

/** One busy key, whose log is long enough to have pages. Its limit changes, as an API key's plan does. */
const busyScenario = fc.record({
  rules: fc.constant([60, 45, 20].map((limit) => ({ limit, window: "1s", tag: "busy" }))),
  steps: fc.array(
    fc.record({
      pause: fc.oneof({ weight: 60, arbitrary: fc.nat(25) }, fc.nat(1100)),
      calls: fc.tuple(
        fc.tuple(
          fc.record({
            rule: fc.constantFrom(0, 0, 0, 0, 0, 0, 1, 2),
            subject: fc.constant(0),
            cost: fc.oneof({ weight: 12, arbitrary: fc.constant(1) }, fc.integer({ min: 2, max: 30 })),
          }),
        ),
      ),
      refund,
    }),
    { minLength: 300, maxLength: 300 },
  ),
});

describe.each(Object.entries(STORES))("%s", (name, makeStore) => {
  function opener() {
    const client = connect(valkey);
    return async (capBytes) => {
      await valkey.admin.flushall();
      const clock = { now: START };
      return { clock, store: makeStore(client, () => clock.now, capBytes) };
    };
  }

  /** Runs a scenario, each step's calls at once. `judge` sees every verdict in order, and `model` every refund. */
  async function play({ clock, store }, { rules, steps }, model, judge) {
    const meters = rules.map((each, index) => windowMeters("rule", each.tag ?? `t${index}`, each));
    const charges = [];
    for (const step of steps) {
      clock.now += step.pause;
      const calls = step.calls.map((parts) =>
        parts.flatMap((part) => addChecks([], meters[part.rule], `s${part.subject}`, part.cost)),
      );
      // The mirror refuses from what it knew when asked, so its waits are exact only one call at a time.
      for (const batch of name.includes("mirror") ? calls.map((each) => [each]) : [calls]) {
        const verdicts = await Promise.all(batch.map((checks) => store.decide(checks)));
        for (const [index, checks] of batch.entries()) {
          const { admitted, left, chargedAt } = verdicts[index];
          judge(checks, verdicts[index], clock.now);
          const charged = checks.filter((_, at) => admitted && left[at] >= 0);
          charges.unshift(...charged.map((check) => ({ check, chargedAt, time: clock.now })));
        }
      }
      for (const { check, chargedAt, time } of step.refund === null ? [] : charges.splice(step.refund, 1)) {
        await store.settle([{ kind: "refund", check }], chargedAt);
        model.refund(check, time);
      }
    }
  }

  test.each([
    ["short logs", scenario, 40],
    ["long logs", busyScenario, 12],
  ])("gives the reference model's verdicts, counts and waits, on %s", async (_, scenarios, numRuns) => {
    const fresh = opener();
    const seen = { true: 0, false: 0 };
    const property = fc.asyncProperty(scenarios, async (input) => {
      const model = new Model();
      await play(await fresh(ROOMY), input, model, (checks, verdict, now) => {
        seen[verdict.admitted] += 1;
        expect(summary(checks, verdict)).toEqual(model.decide(checks, now));
      });
    });
    await fc.assert(property, { seed: 20_261_225, numRuns, endOnFailure: true });
    expect(Math.min(seen.true, seen.false)).toBeGreaterThan(300);
  });

  test("never over-admits when it is at its cap", async () => {
    const fresh = opener();
    const property = fc.asyncProperty(
      fc.oneof({ weight: 5, arbitrary: scenario }, busyScenario),
      fc.integer({ min: 1, max: 3000 }),
      async (input, capBytes) => {
        const model = new Model();
        await play(await fresh(capBytes), input, model, (checks, verdict, now) => {
          for (const check of checks.filter((_, at) => verdict.admitted && verdict.left[at] >= 0)) {
            expect(model.wait(check, now)).toBe(0);
            model.record(check, now);
          }
        });
      },
    );
    await fc.assert(property, { seed: 7, numRuns: 40, endOnFailure: true });
  });

  test("a large quota never over-admits, and frees a hit at most 1% of the window late", async () => {
    const { clock, store } = await opener()(ROOMY);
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
    expect(await valkey.admin.strlen(check.key)).toBeLessThanOrEqual(4 + 14 * 10);
  });

  test("settles holds as the reference model does, for less than was held or for more", async () => {
    const fresh = opener();
    const meters = windowMeters("budget", "b", [
      { limit: 40, window: "1s" },
      { limit: 90, window: "3s" },
    ]);
    const settlement = fc.option(fc.record({ hold: fc.nat(5), cost: fc.nat(45) }));
    const step = fc.record({ pause, cost: fc.nat(25), settlement });
    const seen = { true: 0, false: 0, refund: 0, charge: 0 };
    let receipts = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 40, maxLength: 80 }), async (steps) => {
      const { clock, store } = await fresh(ROOMY);
      const model = new Model();
      const holds = [];
      for (const { pause, cost, settlement } of steps) {
        clock.now += pause;
        const receipt = { id: String(receipts++), isOpen: true };
        const checks = addChecks([], meters, "ann", cost).map((check) => ({ ...check, receipt }));
        const verdict = await store.decide(checks);
        seen[verdict.admitted] += 1;
        const expected = model.decide(checks, clock.now);
        // Where even a cost of 1 has no room, the mirror answers by itself, and knows only when that would fit.
        if (name.includes("mirror") && !expected.admitted) expect(verdict.admitted).toBe(false);
        else expect(summary(checks, verdict)).toEqual(expected);
        if (verdict.admitted) holds.unshift({ checks, cost, time: clock.now, chargedAt: verdict.chargedAt });
        const [hold] = settlement ? holds.splice(settlement.hold, 1) : [];
        if (!hold || hold.cost === settlement.cost) continue;
        const kind = settlement.cost < hold.cost ? "refund" : "charge";
        const differences = addChecks([], meters, "ann", Math.abs(settlement.cost - hold.cost));
        await store.settle(
          hold.checks.map((check) => totalOf(check, settlement.cost, hold.chargedAt)),
          hold.chargedAt,
        );
        for (const check of differences)
          kind === "refund" ? model.refund(check, hold.time) : model.record(check, clock.now);
        seen[kind] += 1;
      }
    });
    await fc.assert(property, { seed: 20, numRuns: 30, endOnFailure: true });
    expect(Math.min(...Object.values(seen))).toBeGreaterThan(80);
  });

  test("hands out slots as the reference model does, together with a window", async () => {
    const fresh = opener();
    const meters = metersOf("route", "r", { concurrent: 3, limit: 6, window: "3s" });
    const step = fc.record({
      pause: fc.oneof({ weight: 6, arbitrary: pause }, fc.constantFrom(5000, LEASE_MS - 1, LEASE_MS)),
      askers: fc.nat(4),
      change: fc.constantFrom("refund", "refund", "renewal"),
      holder: fc.nat(2),
    });
    // A process's own memory holds only its own slots, which end with it.
    const leaseMs = name === "memory" ? Infinity : LEASE_MS;
    const seen = { admitted: 0, noSlot: 0, noRoom: 0 };
    const property = fc.asyncProperty(fc.array(step, { minLength: 40, maxLength: 80 }), async (steps) => {
      const { clock, store } = await fresh(ROOMY);
      const model = new Model();
      let held = [];
      for (const { pause, askers, change, holder } of steps) {
        clock.now += pause;
        held = held.filter(({ until }) => until > clock.now);
        const calls = Array.from({ length: askers }, () => addChecks([], meters, "ann"));
        const verdicts = await Promise.all(calls.map((checks) => store.decide(checks)));
        for (const [index, [window, slot]] of calls.entries()) {
          const outcome =
            held.length >= 3 ? "noSlot" : model.decide([window], clock.now).admitted ? "admitted" : "noRoom";
          seen[outcome] += 1;
          expect(verdicts[index].admitted).toBe(outcome === "admitted");
          if (outcome === "admitted")
            expect(verdicts[index].left[1]).toBe(3 - held.push({ slot, until: clock.now + leaseMs }));
        }
        if (!held[holder]) continue;
        await store.settle([{ kind: change, check: held[holder].slot }], {});
        held[holder].until = change === "refund" ? 0 : clock.now + leaseMs;
      }
    });
    await fc.assert(property, { seed: 21, numRuns: 20, endOnFailure: true });
    expect(Math.min(...Object.values(seen))).toBeGreaterThan(20);
  });

  test("locks as the reference model does, with several attempts pending", async () => {
    const fresh = opener();
    const meter = lockMeter("lock", {
      after: 3,
      first: "100ms",
      max: "700ms",
      forgetAfter: "2s",
      shadow: false,
    });
    const [check] = addChecks([], [meter], "account");
    const outcome = fc.constantFrom(...Array(7).fill("failure"), "success", undefined);
    const step = fc.record({ pause, outcomes: fc.array(outcome, { minLength: 1, maxLength: 4 }) });
    let locks = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 30, maxLength: 60 }), async (steps) => {
      const { clock, store } = await fresh(ROOMY);
      let failures = 0;
      let lockedUntil = 0;
      for (const { pause, outcomes } of steps) {
        clock.now += pause;
        if (clock.now >= lockedUntil + 2000) failures = 0;
        const wait = Math.max(0, lockedUntil - clock.now);
        const room = wait > 0 ? 0 : Math.max(1, 3 - failures);
        const verdicts = await Promise.all(outcomes.map(() => store.decide([check])));
        expect(verdicts.map((verdict) => [verdict.admitted, longestWait([check], verdict)])).toEqual(
          outcomes.map((_, index) => [index < room, wait]),
        );
        locks += Number(wait > 0);
        for (const [index, kind] of outcomes.slice(0, room).entries()) {
          const changes = [{ kind: "refund", check }, ...(kind ? [{ kind, check }] : [])];
          await store.settle(changes, verdicts[index].chargedAt);
          if (!kind) continue;
          failures = kind === "success" ? 0 : failures + 1;
          lockedUntil = clock.now + (failures < 3 ? 0 : Math.min(700, 100 * 2 ** (failures - 3)));
        }
      }
    });
    await fc.assert(property, { seed: 11, numRuns: 15 });
    expect(locks).toBeGreaterThan(30);
  });
});
