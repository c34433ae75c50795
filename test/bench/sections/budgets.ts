import { connectValkey, createLimiter } from "../../../middleware/index.ts";
import { drive, interleave, median, ratios, spread } from "../support/samples.ts";
import { limiterEnv, nthAddress, PATIENT, withValkey, writeFrom } from "../support/valkey.ts";

const CASES = {
  "64 in flight, 2,000 users": { inFlight: 64, users: 2000, hits: 20 },
  "64 in flight, 20,000 users": { inFlight: 64, users: 20_000, hits: 2 },
  "One in flight": { inFlight: 1, users: 1000, hits: 4 },
};
const [TAKE, SIGNED_IN, ANONYMOUS] = ["take()", "guard(), signed in", "guard(), by address"];
const rule = { limit: 100, window: "60s" };

export const measure = () =>
  withValkey(async (valkey) => {
    const env = limiterEnv(valkey.url);
    const client = connectValkey({ env, timeout: PATIENT });
    const limits = { writeIp: rule, writeUser: rule, budgets: { chat: rule } };
    const onEvent = (event) => faults.push(event);
    const faults = [];
    const names = Array.from({ length: 20_000 }, (_, n) => `user-${n}`.padEnd(32, "x"));
    const requests = names.map((user, n) => Object.assign(writeFrom(nthAddress(n)), { identity: { user } }));
    const guard = (limiter) => (n) => limiter.guard(requests[n]);
    const contenders = {
      [TAKE]: { ask: (limiter) => (n) => limiter.take("chat", names[n]) },
      [SIGNED_IN]: { ask: guard, identify: ({ identity }) => identity },
      [ANONYMOUS]: { ask: guard },
    };

    const rates = {};
    for (const [title, { inFlight, users, hits }] of Object.entries(CASES)) {
      rates[title] = await interleave(contenders, { rounds: 9, warmUps: 1 }, async ({ ask, identify }) => {
        await valkey.admin.flushall("SYNC");
        const limiter = createLimiter({ env, client, limits, identify, onEvent });
        await limiter.ready();
        const decide = ask(limiter);
        globalThis.gc();
        const ms = await drive(users * hits, inFlight, (n) => decide(n % users));
        await limiter.close();
        if ((await valkey.admin.dbsize()) < users) throw new Error("Valkey did not count every user.");
        return (users * hits) / ms;
      });
    }
    client.disconnect();
    if (faults.length > 0) throw new Error(`The limiter left its usual path: ${JSON.stringify(faults[0])}`);

    const titles = Object.keys(CASES);
    return {
      targets: titles.flatMap((title) =>
        [SIGNED_IN, ANONYMOUS].map((other) => {
          const lead = ratios(rates[title][TAKE], rates[title][other]);
          return {
            measure: `${title}: take() a second, against ${other}`,
            result: spread(lead, 2, "×"),
            target: `1× ${other}`,
            met: median(lead) >= 1,
          };
        }),
      ),
      tables: [
        [
          ["Thousand decisions a second", ...titles],
          ...Object.keys(contenders).map((name) => [
            name,
            ...titles.map((title) => spread(rates[title][name])),
          ]),
        ],
      ],
    };
  });
