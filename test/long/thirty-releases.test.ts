import { afterAll, expect, test, vi } from "vitest";
import { SECRETS } from "../deployed/fixture/index.ts";
import { docker, everything, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";
import { BULK_BYTES, tinySite } from "../support/tiny-site.ts";

const ID = "thirty";
const CACHE_MB = 4;
const project = new Project({ ...SECRETS, TF_VAR_API_TOKEN: "a token for the site" });
const site = tinySite(project, ID, 8217);

afterAll(async () => {
  await wipe(site.name);
  project.remove();
});

const count = async (...args) => new Set((await docker(...args)).split("\n")).size;
const UNITS = { B: 1, kB: 1e3, MB: 1e6, GB: 1e9 };
const bytes = (size) => Number.parseFloat(size) * UNITS[size.replace(/[\d.]+/, "")];

/** Of the whole engine, so that what has lost its label counts too. */
async function usage() {
  await vi.waitFor(async () => expect(await docker("ps", "-aqf", `name=${site.name}-lock`)).toBe(""), 60_000);
  const df = JSON.parse(await docker("system", "df", "-v", "--format", "{{json .}}"));
  const sum = (list) => list.reduce((total, { Size }) => total + bytes(Size), 0);
  return {
    counts: {
      own: (await everything(site.name)).length,
      images: await count("images", "-aq"),
      volumes: await count("volume", "ls", "-q"),
      containers: await count("ps", "-aq"),
    },
    logBytes: sum(df.Volumes.filter(({ Name }) => Name.startsWith(`${site.name}-logs-`))),
    cacheBytes: sum(df.BuildCache.filter(({ Shared }) => String(Shared) !== "true")),
  };
}

test("thirty releases leave disk use flat", { timeout: 30 * 60_000 }, async () => {
  const app = { build: { context: "site", cacheMb: CACHE_MB } };
  await site.write("v0").describe(app).init(ID);
  const seen = [];
  for (let number = 1; number <= 30; number++) {
    await site.write(`v${number}`).describe(app).apply(ID);
    if (number % 10 === 0) seen.push(await usage());
  }
  console.log(JSON.stringify(seen));
  expect(await site.version()).toBe("v30");
  const [tenth, ...later] = seen;
  expect(tenth.logBytes).toBeGreaterThan(0);
  for (const { counts, logBytes, cacheBytes } of later) {
    expect(counts).toEqual(tenth.counts);
    expect(logBytes).toBeLessThan(tenth.logBytes * 1.1);
    // Beyond the bound are what the last build used, and the image that went after its trim.
    expect(cacheBytes).toBeLessThan(CACHE_MB * 2 ** 20 + 4 * BULK_BYTES);
  }
  expect(await count("images", "-q", `${site.name}-app`)).toBe(5);
  expect(await site.releases()).toHaveLength(20);
});
