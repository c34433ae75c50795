import { setTimeout as sleep } from "node:timers/promises";
import { createLimiter } from "../../../middleware/index.ts";
import { drive, interleave, median, ratios, spread } from "../support/samples.ts";
import { commandCount, limiterEnv, PATIENT, withValkey, writeFrom } from "../support/valkey.ts";

const CALLS = 10_000;
const REFUSING_MS = 4000;
const PAGE = "http://app.test/notes/42?sort=new";

/** What `action` gives, and how many commands Valkey got meanwhile. INFO is how they are counted. */
async function counted(valkey, action) {
  const before = await commandCount(valkey, /^(?!info)/);
  const result = await action();
  return [result, (await commandCount(valkey, /^(?!info)/)) - before];
}

const microsEach = async (action) => ((await drive(CALLS, 1, action)) * 1000) / CALLS;

async function refuseForAWhile(limiter, request) {
  const micros = [];
  for (const until = performance.now() + REFUSING_MS; performance.now() < until; await sleep(50)) {
    micros.push(
      await microsEach(async () => {
        if ((await limiter.guard(request))?.status !== 429) throw new Error("A blocked key was let through.");
      }),
    );
  }
  return micros;
}

export const measure = () =>
  withValkey(async (valkey) => {
    const limiter = createLimiter({ env: limiterEnv(valkey.url), timeout: PATIENT, onEvent() {} });
    await limiter.ready();
    while ((await valkey.admin.pubsub("CHANNELS")).length === 0) await sleep(10);
    const [write, page] = [writeFrom("203.0.113.1"), new Request(PAGE)];
    await drive(100, 1, () => limiter.guard(write));

    // The limiter logs a sample of its refusals. Their cost counts, but the lines are not wanted here.
    const { warn } = console;
    console.warn = () => {};
    const [refusals, refusalCommands] = await counted(valkey, () => refuseForAWhile(limiter, write));
    const contenders = { guard: () => limiter.guard(page), construct: () => new Request(PAGE) };
    const [{ guard, construct }, pageCommands] = await counted(valkey, () =>
      interleave(contenders, { rounds: 9, warmUps: 2 }, microsEach),
    );
    await limiter.close();
    console.warn = warn;

    const refused = (refusals.length * CALLS).toLocaleString("en");
    return {
      targets: [
        {
          measure: "Refusing a key already over its limit",
          result: `${refusalCommands} commands for ${refused} refusals; ${spread(refusals, 1, " µs")} each, with the 429`,
          target: "no Valkey call",
          met: refusalCommands === 0,
        },
        {
          measure: "A page load, against making its `Request`",
          result: `${pageCommands} commands; ${spread(guard, 2, " µs")}, against ${spread(construct, 2, " µs")}`,
          target: "no I/O; cheaper than `new Request`",
          met: pageCommands === 0 && median(ratios(guard, construct)) < 1,
        },
      ],
    };
  });
