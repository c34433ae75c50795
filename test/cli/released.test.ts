/** What each release exported and recorded still works with this checkout. */
import { readFileSync } from "node:fs";
import { afterAll, describe, expect, test, vi } from "vitest";
import { readDescription } from "../../stacks/description/environment.ts";
import { RECORD_VERSION, readRecord } from "../../stacks/record.ts";
import { Project } from "../support/project.ts";
import { RELEASED_VERSIONS, released } from "../support/released.ts";
import { REPO, run } from "../support/run.ts";

const PROGRAM = `${REPO}/test/cli/released/program.ts`;
const PROGRAMS = {
  "0.1.0": { entryPoints: 5, files: [PROGRAM] },
  "0.2.0": { entryPoints: 6, files: [PROGRAM, `${REPO}/test/cli/released/added-in-0.2.ts`] },
};
const scratch = new Project();
afterAll(() => scratch.remove());

/** The source of each entry point, by the name that it is imported under. */
function entryPoints(root, as) {
  const { exports } = JSON.parse(readFileSync(`${root}/package.json`, "utf8"));
  return Object.entries(exports)
    .map(([name, to]) => [name, to.default ?? to])
    .filter(([, file]) => file.endsWith(".js"))
    .map(([name, file]) => [as + name.slice(1), [root + file.replace(/^\.\/dist(.*)js$/, "$1ts")]]);
}

describe.for(RELEASED_VERSIONS)("the exports of %s", (version) => {
  test.for([
    ["that release", () => released(version)],
    ["this checkout", () => REPO],
  ])("a program typed against them compiles with %s", { timeout: 120_000 }, async ([, root]) => {
    const paths = Object.fromEntries([
      ...entryPoints(root(), "firsthop"),
      ...entryPoints(released(version), "released"),
    ]);
    const compilerOptions = {
      paths,
      lib: ["es2024"],
      types: ["node"],
      typeRoots: [`${REPO}/node_modules/@types`],
    };
    const config = {
      extends: `${REPO}/example/tsconfig.json`,
      compilerOptions,
      include: PROGRAMS[version].files,
    };
    scratch.write("tsconfig.json", JSON.stringify(config));
    expect(await run("tsc", ["-p", scratch.directory])).toMatchObject({ code: 0, output: "" });
  });

  test("that program imports every export of every entry point", { timeout: 120_000 }, () => {
    const names = (list) => list.match(/\b(?!type\b)\w+/g);
    const program = PROGRAMS[version].files.map((file) => readFileSync(file, "utf8")).join("\n");
    const entries = entryPoints(released(version), "firsthop");
    expect(entries).toHaveLength(PROGRAMS[version].entryPoints);
    for (const [name, [file]] of entries) {
      const exports = readFileSync(file, "utf8").matchAll(
        /^export (?:(?:function|type) (\w+)|(?:type )?\{(.*?)\})/gms,
      );
      const imports = program.matchAll(new RegExp(`\\{([^{}]*)\\} from "${name}"`, "g"));
      expect(new Set([...imports].flatMap(([, list]) => names(list)))).toEqual(
        new Set([...exports].flatMap(([, one, list]) => names(one ?? list))),
      );
    }
  });
});

// The lab sets this, and it would give dev an agent.image that no release recorded.
vi.stubEnv("FIRSTHOP_NODE_IMAGE", "");

const asRecorded = (environment) =>
  readRecord({ version: RECORD_VERSION, environment: JSON.stringify(environment) });
const today = (id, description) => JSON.parse(JSON.stringify(readDescription(id, description).environment));
/** A record holds the defaults of its day, so a setting whose default differs between versions is given here. */
const SITE = {
  domain: "example.com",
  app: { image: "team/app:1.4.2" },
  postgres: { memoryMb: 512 },
  edge: { memoryMb: 256, readTimeout: "30s" },
  flood: { burst: 200 },
  limits: { state: { processMegabytes: 48 } },
};
const FULL = {
  ...SITE,
  app: { build: { context: "." }, drainTimeout: "2m" },
  workers: { jobs: { command: ["work"] } },
  flood: { perSecond: 7, inFlight: 900 },
  tls: { dns: { provider: "cloudflare" } },
  swarm: true,
  registries: [{ address: "ghcr.io", username: "team", passwordSecret: "TOKEN" }],
};

describe.for(RELEASED_VERSIONS)("the records of %s", (version) => {
  test.for([
    ["dev", SITE],
    ["production", SITE],
    ["full", FULL],
    ["external", { ...SITE, tls: false, valkey: "external", postgres: false }],
  ])("that of %s reads as the same description does today", async ([id, description]) => {
    const old = await import(`${released(version)}/stacks/description/environment.ts`);
    // With no setting, those releases ran no backups, and drained for 30 s.
    const app = { drainTimeout: "30s", ...description.app };
    expect(asRecorded(old.readDescription(id, description).environment)).toEqual(
      today(id, { ...description, app, backups: false }),
    );
  });
});

test("a setting that a record lacks reads as its default, wherever it is", () => {
  const record = today("production", FULL);
  delete record.metrics;
  delete record.edge.idleTimeout;
  delete record.app.build.dockerfile;
  delete record.workers.jobs.memoryMb;
  delete record.tls.dns.resolvers;
  delete record.valkey.maxMemoryMb;
  delete record.swarm.encrypted;
  expect(asRecorded(record)).toEqual(today("production", FULL));
});
