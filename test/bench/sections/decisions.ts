import { connectValkey, createLimiter } from "../../../middleware/index.ts";
import { barChart } from "../support/chart.ts";
import { PEERS } from "../support/peers.ts";
import { drive, interleave, median, pick, ratios, spread } from "../support/samples.ts";
import {
  cpuSeconds,
  infoField,
  limiterEnv,
  nthAddress,
  PATIENT,
  plainClient,
  withValkey,
  writeFrom,
} from "../support/valkey.ts";

const [OURS, STOCK] = ["firsthop, whole guard()", "rate-limiter-flexible"];
const minute = (limit) => ({ limit, seconds: 60 });
const CASES = {
  "64 in flight, 20,000 keys": { inFlight: 64, rules: [minute(100)], keys: 20_000, hits: 3, target: 2 },
  "64 in flight, keys near a limit of 600": {
    inFlight: 64,
    rules: [minute(600)],
    keys: 128,
    hits: 300,
    isNearLimit: true,
    target: 2,
  },
  "One in flight": { inFlight: 1, rules: [minute(100)], keys: 1000, hits: 4, target: 1 },
  "64 in flight, two rules": {
    inFlight: 64,
    rules: [minute(100), { limit: 1000, seconds: 3600 }],
    keys: 10_000,
    hits: 3,
  },
};
const ROUNDS = { rounds: 7, warmUps: 1 };
const AOF_LIMITS = [10, 100, 600, 1000, 1_000_000];
const AOF_TARGET = 250;

const admitting = (decide) => async (n) => {
  if (!(await decide(n))) throw new Error("A request within its limit was refused.");
};

/** Each contender is `(case) => { decide(n), close? }`, and keeps its connection between rounds. */
async function openContenders(url) {
  const env = limiterEnv(url);
  const client = connectValkey({ env, timeout: PATIENT });
  const clients = {
    "": await plainClient(url),
    ", pipelined": await plainClient(url, { enableAutoPipelining: true }),
  };
  const faults = [];
  const onEvent = (event) => faults.push(event);

  /** Near the limit, the clock moves so that each key's window stays 98% full, and hits age out as others come. */
  async function firsthop({ rules, keys, isNearLimit }) {
    const [{ limit, seconds }] = rules;
    const perWindow = Math.min(limit, 2000);
    let sent = 0;
    const clock = () =>
      Date.UTC(2027, 0) + Math.floor(sent / keys) * Math.ceil((1000 * seconds) / (0.98 * perWindow - 1));
    const writeIp = rules.map((rule) => ({ limit: rule.limit, window: `${rule.seconds}s` }));
    const limiter = createLimiter({
      env,
      client,
      onEvent,
      limits: { writeIp },
      ...(isNearLimit && { clock }),
    });
    await limiter.ready();
    const requests = Array.from({ length: keys }, (_, n) => writeFrom(nthAddress(n)));
    const decide = async () => !(await limiter.guard(requests[sent++ % keys]));
    if (isNearLimit) await drive(keys * perWindow, 64, admitting(decide));
    return { decide, close: limiter.close };
  }

  const contenders = { [OURS]: firsthop };
  for (const [name, open] of Object.entries(PEERS)) {
    for (const [variant, peerClient] of Object.entries(clients)) {
      contenders[name + variant] = async ({ rules, keys }) => {
        const addresses = Array.from({ length: keys }, (_, n) => nthAddress(n));
        const [one, two] = await Promise.all(rules.map((rule, index) => open(peerClient, `r${index}`, rule)));
        const both = (key) => Promise.all([one(key), two(key)]).then(([first, second]) => first && second);
        return { decide: (n) => (two ? both : one)(addresses[n % keys]) };
      };
    }
  }
  contenders.PING = () => ({ decide: () => clients[""].ping() });
  const close = () => [client, ...Object.values(clients)].map((each) => each.disconnect());
  return { contenders, faults, close };
}

async function runRound(valkey, open, setting) {
  await valkey.admin.flushall("SYNC");
  const { decide, close } = await open(setting);
  const total = setting.keys * setting.hits;
  const aofBytes = async () => Number(await infoField(valkey, "aof_current_size"));
  // What the set-up and the previous contender left behind is not this one's to collect.
  globalThis.gc();
  const [aofBefore, valkeyBefore, nodeBefore] = [
    await aofBytes(),
    await cpuSeconds(valkey),
    process.cpuUsage(),
  ];
  const ms = await drive(total, setting.inFlight, admitting(decide));
  const { user, system } = process.cpuUsage(nodeBefore);
  const valkeyMicros = ((await cpuSeconds(valkey)) - valkeyBefore) * 1e6;
  await close?.();
  const aof = ((await aofBytes()) - aofBefore) / total;
  return { rate: total / ms, node: (user + system) / total, valkey: valkeyMicros / total, aof };
}

/** For each limit, the bytes with one request in flight and with 64. */
async function aofByLimit(valkey, open) {
  const rows = [];
  for (const limit of AOF_LIMITS) {
    const bytes = async (inFlight) => {
      const setting = { inFlight, rules: [minute(limit)], keys: 64, hits: 120, isNearLimit: true };
      return Math.round((await runRound(valkey, open, setting)).aof);
    };
    rows.push([await bytes(1), await bytes(64)]);
  }
  return rows;
}

export const measure = () =>
  withValkey(async (valkey) => {
    const { contenders, faults, close } = await openContenders(valkey.url);
    const results = {};
    for (const [title, setting] of Object.entries(CASES)) {
      results[title] = await interleave(contenders, ROUNDS, (open) => runRound(valkey, open, setting));
    }
    const aof = await aofByLimit(valkey, contenders[OURS]);
    if (faults.length > 0) throw new Error(`The limiter left its usual path: ${JSON.stringify(faults[0])}`);
    close();

    const titles = Object.keys(CASES);
    const judged = titles.filter((title) => CASES[title].target);
    const rates = Object.fromEntries(titles.map((title) => [title, pick(results[title], "rate")]));
    const byContender = (heading, cell) => [
      [heading, ...titles],
      ...Object.keys(contenders).map((name) => [name, ...titles.map((title) => cell(title, name))]),
    ];
    const middle = (title, name, field) => median(pick(results[title], field)[name]);
    const cpu = (title, name) =>
      ["node", "valkey"].map((side) => middle(title, name, side).toFixed(1)).join(" + ");
    const mostAof = Math.round(Math.max(...aof.flat(), ...judged.map((title) => middle(title, OURS, "aof"))));
    return {
      targets: [
        ...judged.map((title) => {
          const lead = ratios(rates[title][OURS], rates[title][STOCK]);
          const { target } = CASES[title];
          return {
            measure: `${title}: decisions a second, against ${STOCK}`,
            result: spread(lead, 2, "×"),
            target: `${target}× ${STOCK}`,
            met: median(lead) >= target,
          };
        }),
        {
          measure: "AOF bytes a hit, at any limit",
          result: `up to ${mostAof}`,
          target: `${AOF_TARGET}`,
          met: mostAof <= AOF_TARGET,
        },
      ],
      tables: [
        byContender("Thousand decisions a second", (title, name) => spread(rates[title][name])),
        byContender("CPU µs a decision, Node + Valkey", cpu),
        [
          ["AOF bytes a hit, at a limit of", ...AOF_LIMITS.map((limit) => limit.toLocaleString("en"))],
          ...["One in flight", "64 in flight"].map((title, index) => [
            title,
            ...aof.map((row) => `${row[index]}`),
          ]),
        ],
      ],
      chart: barChart(
        "Thousand decisions a second: median and quartiles",
        Object.fromEntries(judged.map((title) => [title, rates[title]])),
      ),
    };
  });
