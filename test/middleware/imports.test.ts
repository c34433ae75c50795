import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const ROOT = new URL("../../middleware/", import.meta.url);

/** Packages, and files outside middleware/, that an entry point reaches. */
function reachedFrom(entry) {
  const files = new Set([new URL(entry, ROOT).href]);
  const outside = new Set();
  for (const file of files) {
    for (const [, name] of readFileSync(new URL(file), "utf8").matchAll(/(?:from|import) "([^"]+)";/g)) {
      const { href } = new URL(name, file);
      if (name.startsWith(".") && href.startsWith(ROOT.href)) files.add(href);
      else if (!name.startsWith("node:")) outside.add(name.split("/")[0]);
    }
  }
  return [...outside].sort();
}

test.each([
  ["env.ts", ["ipaddr.js"]],
  ["index.ts", ["ioredis", "ipaddr.js", "rate-limiter-flexible"]],
  ["node/index.ts", ["ioredis", "ipaddr.js", "rate-limiter-flexible"]],
])("%s needs only %j", (entry, packages) => {
  expect(reachedFrom(entry)).toEqual(packages);
});
