import { setTimeout as sleep } from "node:timers/promises";

const LONGEST_MS = 15 * 60_000;

/**
 * Sends each `{ send, everyMs }` one request after another until `stop()`, which resolves to every
 * `{ kind, status, text, sentAt, ms }`. A request that fails has its error's code as its status.
 */
export function steadyLoad(kinds) {
  const answers = [];
  let until = performance.now() + LONGEST_MS;
  const loops = Object.entries(kinds).map(async ([kind, { send, everyMs }]) => {
    for (let count = 0; performance.now() < until; count++) {
      const sentAt = performance.now();
      const { status, text } = await send(count).catch((error) => ({ status: error.code ?? error.name }));
      answers.push({ kind, status, text, sentAt, ms: performance.now() - sentAt });
      await sleep(everyMs);
    }
  });
  return {
    answers,
    async stop() {
      until = 0;
      await Promise.all(loops);
      return answers;
    },
  };
}

export const failures = (answers) => answers.filter(({ status }) => status !== 200);
