/** What a description may say of Postgres's image and extensions, of wildcards, and of an app with no limiter. */
import { hash } from "node:crypto";
import { betterAuth } from "better-auth";
import { expect, test } from "vitest";
import { describeChanges } from "../../cli/review/plan/settings.ts";
import { componentsOf } from "../../stacks/components/index.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { statedMajor } from "../../stacks/description/postgres-image.ts";
import { listProblems } from "../../stacks/description/problems.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const DIGEST = `@sha256:${"a".repeat(64)}`;
const NO_LIMITER = { app: { ...MINIMAL.app, limiter: false } };
const WILDCARD = { domain: ["example.com", "*.example.com"], tls: { dns: { provider: "cloudflare" } } };
const read = (changes) => readDescription("production", { ...MINIMAL, ...changes });
const problemsOf = (changes) => listProblems(read(changes).problems);
const told = (...both) => describeChanges(...both.map((each) => read(each).environment), String);
const extensions = (...names) => ({ postgres: { extensions: names } });
const synth = inProcessSynth();

test.for([
  ["pgvector/pgvector:0.8.1-pg18", 18],
  ["pgvector/pgvector:0.8.1-pg17-trixie", 17],
  ["postgis/postgis:18-3.6", 18],
  ["postgis/postgis:17-3.5-alpine", 17],
  ["timescale/timescaledb:2.23.0-pg17", 17],
  ["timescale/timescaledb-ha:pg17.6-ts2.23.0", 17],
  ["postgres:17.6-alpine3.22", 17],
  ["postgres:19beta1", 19],
  [`postgres:18${DIGEST}`, 18],
  [`postgres${DIGEST}`],
  ["ghcr.io/team/postgres:1.4.2"],
  ["team/postgres:2025.12.1"],
  ["team/postgres:18a3f9c"],
])("%s is pinned, and its tag says major %s", ([image, major]) => {
  expect([problemsOf({ postgres: { image } }), statedMajor(image)]).toEqual(["", major]);
});

test.for([
  ...["postgres", "postgres:latest", "postgres:18", "postgres:18-alpine", "postgres:18-alpine3.22"],
  ...["postgres:alpine3.22", "pgvector/pgvector:pg18", "pgvector/pgvector:pg18-trixie"],
  ...["timescale/timescaledb:latest-pg17", "postgis/postgis:18-master"],
])("%s floats", (image) => {
  expect(problemsOf({ postgres: { image } })).toContain("has a floating tag");
});

test.for([
  [{ postgres: { image: "pgvector/pgvector:0.8.1-pg16" } }, /is major version 16, .* 17 and later/],
  [extensions('vector"; drop table users; --'), /extensions.0: .* is not an extension's name/],
  [extensions("pgvector"), /Its extension is "vector"/],
  [extensions("pg_cron"), /no backup could be restored. Use schedules/],
  [{ ...NO_LIMITER, limits: { allow: ["192.0.2.0/24"] } }, /production.limits: .*nothing would enforce them/],
  [{ domain: WILDCARD.domain }, /tls.dns: "\*.example.com" is a wildcard, which only the DNS challenge/],
  [{ ...WILDCARD, domain: "*.example.com" }, /domain: .* need one host.*\["example.com", "\*.example.com"\]/],
  [{ ...WILDCARD, domain: ["example.com", "*.com"] }, /"\*.com" is not a public name/],
  ...["*", "*example.com", "a.*.example.com", "*.*.example.com"].map((name) => [
    { ...WILDCARD, domain: ["example.com", name] },
    /domain.1: .* is not a host name/,
  ]),
])("%j is refused", ([changes, words]) => {
  expect(problemsOf(changes)).toMatch(words);
});

// If this must change, CHANGELOG.md has to say that every database restarts.
test("the default image's container is as it was, with or without an extension", () => {
  const digests = [{}, extensions("citext")].map((changes) => {
    const { workload } = componentsOf(read(changes).environment).find(({ database }) => database);
    return hash("sha256", JSON.stringify(workload)).slice(0, 16);
  });
  expect(digests).toEqual(["10ff0475bd93fe6a", "10ff0475bd93fe6a"]);
});

test("extensions are read as people type them", () => {
  const { postgres } = read(extensions(" Vector", "UUID-OSSP\r\n", "vector")).environment;
  expect(postgres.extensions).toEqual(["vector", "uuid-ossp"]);
});

test("a plan tells of extensions, and of no rules that are not in force", () => {
  expect(told(extensions("citext"), extensions("vector", "timescaledb"))).toEqual([
    "the Postgres extension `vector` is created before the migration",
    expect.stringMatching(/`timescaledb` is created .* Postgres restarts to load it$/),
    expect.stringMatching(/`citext` is no longer listed; it stays in the database with its data$/),
  ]);
  expect(told(extensions("citext", "vector"), extensions("vector", "citext"))).toEqual([]);
  expect(told({ limits: { writeIp: { limit: 1, window: "1h" } } }, NO_LIMITER)).toEqual([
    expect.stringMatching(/^`app.limiter` .*: looser; only the edge's flood limits/),
  ]);
});

test("Postgres 17's data may not be moved to the folder that is in memory", () => {
  const described = { postgres: { image: "postgres:17.6-alpine" } };
  const moved = ({ postgres }) => postgres.addOverride("env", ["PGDATA=/var/lib/postgresql/data"]);
  expect(() => synth(described)).not.toThrow();
  expect(() => synth(described, moved)).toThrow("data-not-kept");
});

test("Better Auth trusts the origins under a wildcard", async () => {
  const { environment } = read({ ...WILDCARD, ports: { https: 8443 } });
  const { env } = componentsOf(environment).find(({ kind }) => kind.traffic === "routed").workload;
  const trustedOrigins = env.BETTER_AUTH_TRUSTED_ORIGINS.split(",");
  const context = await betterAuth({ baseURL: environment.url, secret: "s".repeat(40), trustedOrigins })
    .$context;
  const origins = [
    "https://ann.example.com:8443",
    "http://ann.example.com:8443",
    "https://annexample.com:8443",
  ];
  expect(origins.map((origin) => context.isTrustedOrigin(origin))).toEqual([true, false, false]);
});
