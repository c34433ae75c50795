export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * share;
  return sorted[Math.floor(at)] + (sorted[Math.ceil(at)] - sorted[Math.floor(at)]) * (at % 1);
}

export const median = (values) => quantile(values, 0.5);

/** Each round's value over the other's in the same round, so that a slow minute cancels out. */
export const ratios = (values, others) => values.map((value, round) => value / others[round]);

/** The median, and the first and third quartiles. */
export function spread(values, digits = 1, unit = "") {
  const [middle, low, high] = [0.5, 0.25, 0.75].map((share) => quantile(values, share).toFixed(digits));
  return `${middle}${unit} (${low}–${high})`;
}

/** Runs every contender once a round, each round starting one later. Gives each one's results by name. */
export async function interleave(contenders, { rounds, warmUps = 1 }, run) {
  const entries = Object.entries(contenders);
  const results = Object.fromEntries(entries.map(([name]) => [name, []]));
  for (let round = 0; round < warmUps + rounds; round++) {
    for (let turn = 0; turn < entries.length; turn++) {
      const [name, contender] = entries[(round + turn) % entries.length];
      const result = await run(contender, name);
      if (round >= warmUps) results[name].push(result);
    }
  }
  return results;
}

/** One field of `interleave`'s results. */
export const pick = (results, field) =>
  Object.fromEntries(Object.entries(results).map(([name, list]) => [name, list.map((each) => each[field])]));

/** Calls `action` with 0 to `total - 1`, keeping `inFlight` calls going. Gives the milliseconds taken. */
export async function drive(total, inFlight, action) {
  let next = 0;
  const started = performance.now();
  const worker = async () => {
    while (next < total) await action(next++);
  };
  await Promise.all(Array.from({ length: inFlight }, worker));
  return performance.now() - started;
}
