import { expect, test } from "vitest";
import { inProcessSynth } from "../support/synthesis.ts";

const synth = inProcessSynth();
const ranges = (length) =>
  Array.from({ length }, (_, n) => `${100 + (n % 100)}.${100 + Math.floor(n / 100)}.100.128/25`);
const text = (kilobytes) => "x".repeat(kilobytes * 1024);
const variables = (count, value) =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [`V${n}`, value]));
const migrate = ["node", "migrate.js"];

test.each([
  [
    { limits: { deny: ranges(10_000) } },
    /1 problem:\n {2}production\.limits: The variable RATE_LIMITS .* 128 kB\. About 6,000/,
  ],
  [{ limits: { deny: ranges(6000) }, app: { migrate } }, /production\.limits: .* step "release"/],
  [
    { app: { env: { BIG: "é".repeat(66_000) } } },
    /production\.app\.env\.BIG: The variable BIG would take 129 kB/,
  ],
  [{ app: { env: variables(2, text(70)), migrate } }, /production\.app\.env\.V0: .* migration's variables/],
  [{ app: { env: variables(20, text(110)) } }, /production\.app: Its variables and arguments together/],
  [
    { workers: { mail: { command: ["node", text(128)] } } },
    /production\.workers\.mail\.command: One argument/,
  ],
  [
    { domain: Array.from({ length: 1500 }, (_, n) => `shop-${n}.example.com`) },
    /production\.domain: .* "switch"/,
  ],
  [{ swarm: true, tls: false, app: { env: { BIG: text(128) } } }, /production\.app\.env\.BIG/],
])("what Linux could not start a program with is refused at synth (%#)", (changes, refusal) => {
  expect(() => synth(changes)).toThrow(refusal);
});

test.each([
  { limits: { deny: ranges(6000) } },
  { limits: { deny: ranges(5000) }, app: { migrate } },
  { app: { env: variables(3, text(127)) } },
])("what fits is taken (%#)", (changes) => {
  expect(() => synth(changes)).not.toThrow();
});
