import { createLimiter } from "../../../middleware/index.ts";
import { DEFAULT_LIMITS } from "../../../middleware/settings/defaults.ts";
import { must } from "../../support/run.ts";
import { PEERS } from "../support/peers.ts";
import { drive, median, spread } from "../support/samples.ts";
import {
  infoField,
  limiterEnv,
  nthAddress,
  PATIENT,
  plainClient,
  withValkey,
  writeFrom,
} from "../support/valkey.ts";

const MEGABYTE = 2 ** 20;
const SPRAY = `${import.meta.dirname}/../support/spray.ts`;

const usedMemory = async (valkey) => Number(await infoField(valkey, "used_memory"));

/** The growth of `used_memory`, which unlike MEMORY USAGE includes the tables of keys and of expiries. */
async function bytesPerKey(valkey, hit, keys, hits = 1) {
  await hit(nthAddress(0));
  await valkey.admin.flushall("SYNC");
  const before = await usedMemory(valkey);
  for (let round = 0; round < hits; round++) await drive(keys, 64, (n) => hit(nthAddress(n + 1), round));
  return ((await usedMemory(valkey)) - before) / keys;
}

async function sizes(valkey) {
  const ours = async (keys, hits) => {
    // Hits in one millisecond share an entry, so the clock moves on with each round.
    let now = 0;
    const start = Date.now();
    const limiter = createLimiter({
      env: limiterEnv(valkey.url),
      timeout: PATIENT,
      clock: () => start + now,
    });
    const hit = (address, round = 0) => {
      now = round;
      return limiter.guard(writeFrom(address));
    };
    return bytesPerKey(valkey, hit, keys, hits).finally(limiter.close);
  };
  const client = await plainClient(valkey.url, { enableAutoPipelining: true });
  const stock = await PEERS["rate-limiter-flexible"](client, "rlflx", { limit: 100, seconds: 60 });
  const bytes = {
    stock: await bytesPerKey(valkey, stock, 20_000),
    1: await ours(20_000, 1),
    10: await ours(4000, 10),
    100: await ours(1000, 100),
  };
  client.disconnect();
  return bytes;
}

/** Compares the last 100,000 of a million addresses with the first. */
async function spray(url, state) {
  const output = await must(process.execPath, ["--expose-gc", SPRAY, url, state]);
  const { retainedBytes, stretches } = JSON.parse(output.split("\n").at(-1));
  const [first, last] = [stretches.slice(0, 5), stretches.slice(-5)];
  const [early, late] = [first, last].map((part) => part.map(({ micros }) => micros));
  const refused = last.reduce((sum, stretch) => sum + stretch.refused, 0);
  const slowdown = median(late) / median(early);
  const times = `${slowdown.toFixed(2)}×: ${spread(late, 1, " µs")} against ${spread(early, 1, " µs")}`;
  return { retainedBytes, slowdown, times, refused };
}

function judge(state, { retainedBytes, times, slowdown, refused }) {
  const cap = DEFAULT_LIMITS.state.processMegabytes;
  return [
    {
      measure: `Heap retained, Valkey ${state}`,
      result: `${(retainedBytes / MEGABYTE).toFixed(1)} MB`,
      target: `the cap, ${cap} MB`,
      met: retainedBytes <= cap * MEGABYTE,
    },
    {
      measure: `Time a decision, Valkey ${state}`,
      result: times,
      target: "1.5× that at 100,000",
      met: slowdown <= 1.5,
    },
    {
      measure: `Refused of the last 100,000, Valkey ${state}`,
      result: `${refused}`,
      target: "5%",
      met: refused <= 5000,
    },
  ];
}

export const measure = () =>
  withValkey(async (valkey) => {
    const bytes = await sizes(valkey);
    await valkey.admin.flushall("SYNC");
    const before = await usedMemory(valkey);
    const up = await spray(valkey.url, "up");
    const [keys, grown] = [await valkey.admin.dbsize(), (await usedMemory(valkey)) - before];
    await valkey.stop("SIGKILL");
    const overStock = bytes[1] / bytes.stock;
    return {
      targets: [
        ...judge("up", up),
        ...judge("down", await spray(valkey.url, "down")),
        {
          measure: "Valkey bytes for a key with one hit, against rate-limiter-flexible",
          result: `${overStock.toFixed(2)}×: ${bytes[1].toFixed(0)} B against ${bytes.stock.toFixed(0)} B`,
          target: "1.5× rate-limiter-flexible",
          met: overStock <= 1.5,
        },
      ],
      tables: [
        [
          ["In Valkey", "Size"],
          ...[10, 100].map((hits) => [`A key with ${hits} hits`, `${bytes[hits].toFixed(0)} B`]),
          [
            "After the million addresses",
            `${keys.toLocaleString("en")} keys, ${(grown / MEGABYTE).toFixed(0)} MB`,
          ],
        ],
      ],
    };
  });
