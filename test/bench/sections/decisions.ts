import { connectValkey, createLimiter } from "../../../middleware/index.ts";
import { barChart } from "../support/chart.ts";
import { openDecider } from "../support/decider.ts";
import { PEERS } from "../support/peers.ts";
import { drive, interleave, median, pick, ratios, spread } from "../support/samples.ts";
import {
  cpuSeconds,
  limiterEnv,
  nthAddress,
  PATIENT,
  plainClient,
  withValkey,
  writeFrom,
} from "../support/valkey.ts";

const RULES = [
  { limit: 100, seconds: 60 },
  { limit: 1000, seconds: 3600 },
];
const CASES = {
  "64 in flight, one rule": { inFlight: 64, rules: 1, addresses: 5000, hits: 4, target: 3 },
  "64 in flight, two rules": { inFlight: 64, rules: 2, addresses: 3000, hits: 4, target: 3 },
  "1 in flight, one rule": { inFlight: 1, rules: 1, addresses: 400, hits: 4, target: 1 },
  "1 in flight, two rules": { inFlight: 1, rules: 2, addresses: 400, hits: 4, target: 1.5 },
  "64 in flight, busy keys": { inFlight: 64, rules: 1, addresses: 100, hits: 100 },
};
const ROUNDS = { rounds: 7, warmUps: 1 };

const inOurTerms = (rules) => rules.map(({ limit, seconds }) => ({ limit, window: `${seconds}s` }));

/** Each contender is `(rules, addresses) => { decide(n), close? }`, and keeps its connection between rounds. */
async function openContenders(url) {
  const env = limiterEnv(url);
  const client = connectValkey({ env, timeout: PATIENT });
  const clients = {
    "": await plainClient(url),
    ", pipelined": await plainClient(url, { enableAutoPipelining: true }),
  };
  const faults = [];
  const onEvent = (event) => faults.push(event);

  const contenders = {
    async firsthop(rules, addresses) {
      const { decide, close } = await openDecider({ env, client, onEvent }, inOurTerms(rules));
      return { decide: async (n) => (await decide(addresses[n])).admitted, close };
    },
    async "firsthop, whole guard()"(rules, addresses) {
      const limiter = createLimiter({ env, client, onEvent, limits: { writeIp: inOurTerms(rules) } });
      const requests = addresses.map(writeFrom);
      await limiter.ready();
      return { decide: async (n) => !(await limiter.guard(requests[n])), close: limiter.close };
    },
  };
  for (const [name, open] of Object.entries(PEERS)) {
    for (const [variant, peerClient] of Object.entries(clients)) {
      contenders[name + variant] = async (rules, addresses) => {
        const [one, two] = await Promise.all(rules.map((rule, index) => open(peerClient, `r${index}`, rule)));
        const both = (key) => Promise.all([one(key), two(key)]).then(([first, second]) => first && second);
        return { decide: (n) => (two ? both : one)(addresses[n]) };
      };
    }
  }
  contenders.PING = () => ({ decide: () => clients[""].ping() });
  const close = () => [client, ...Object.values(clients)].map((each) => each.disconnect());
  return { contenders, faults, close };
}

async function runRound(valkey, open, { inFlight, rules, addresses, hits }) {
  await valkey.admin.flushall("SYNC");
  const subjects = Array.from({ length: addresses }, (_, n) => nthAddress(n));
  const { decide, close } = await open(RULES.slice(0, rules), subjects);
  const total = addresses * hits;
  const [valkeyBefore, nodeBefore] = [await cpuSeconds(valkey), process.cpuUsage()];
  const ms = await drive(total, inFlight, async (n) => {
    if (!(await decide(n % addresses))) throw new Error("A request within its limit was refused.");
  });
  const { user, system } = process.cpuUsage(nodeBefore);
  const valkeyMicros = ((await cpuSeconds(valkey)) - valkeyBefore) * 1e6;
  await close?.();
  return { rate: total / ms, node: (user + system) / total, valkey: valkeyMicros / total };
}

function bestPeer(rates) {
  const peers = Object.keys(rates).filter((name) => name.split(",")[0] in PEERS);
  return peers.toSorted((a, b) => median(rates[b]) - median(rates[a]))[0];
}

export const measure = () =>
  withValkey(async (valkey) => {
    const { contenders, faults, close } = await openContenders(valkey.url);
    const results = {};
    for (const [title, setting] of Object.entries(CASES)) {
      results[title] = await interleave(contenders, ROUNDS, (open) => runRound(valkey, open, setting));
    }
    if (faults.length > 0) throw new Error(`The limiter left its usual path: ${JSON.stringify(faults[0])}`);
    close();

    const titles = Object.keys(CASES);
    const judged = titles.filter((title) => CASES[title].target);
    const rates = Object.fromEntries(titles.map((title) => [title, pick(results[title], "rate")]));
    const byContender = (heading, cell) => [
      [heading, ...titles],
      ...Object.keys(contenders).map((name) => [name, ...titles.map((title) => cell(title, name))]),
    ];
    const cpu = (title, name, side) => median(pick(results[title], side)[name]).toFixed(1);
    return {
      targets: judged.map((title) => {
        const peer = bestPeer(rates[title]);
        const lead = ratios(rates[title].firsthop, rates[title][peer]);
        const { target } = CASES[title];
        const result = `${spread(lead, 2, "×")} ${peer}`;
        return { measure: title, result, target: `${target}× the best peer`, met: median(lead) >= target };
      }),
      tables: [
        byContender("Thousand decisions a second", (title, name) => spread(rates[title][name])),
        byContender(
          "CPU µs a decision, Node + Valkey",
          (title, name) => `${cpu(title, name, "node")} + ${cpu(title, name, "valkey")}`,
        ),
      ],
      chart: barChart(
        "Thousand decisions a second: median and quartiles",
        Object.fromEntries(judged.map((title) => [title, rates[title]])),
      ),
    };
  });
