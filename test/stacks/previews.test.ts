import * as fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { readDescription } from "../../stacks/description/environment.ts";
import { environments } from "../../stacks/environments.ts";
import { describePreview } from "../../stacks/previews/description.ts";
import { isPreviewName, PREVIEW_ID, previewName, workspaceOf } from "../../stacks/previews/identity.ts";
import { madeUpSecretNames, secretNames } from "../../stacks/secrets/names.ts";
import { Project } from "../support/project.ts";

const app = { image: "team/app:1.0.0" };
const previews = { domain: "*.preview.example.com" };
const staging = (more) => ({ app, domain: "staging.example.com", previews, ...more });

function previewOf(written) {
  const parent = readDescription("staging", written);
  const { description, preview } = describePreview(written, parent.environment, "123");
  const { environment, problems, warnings } = readDescription("staging.123", description, preview);
  expect([...parent.problems, ...problems, ...warnings]).toEqual([]);
  return environment;
}

test("the repository's staging has guarded previews on production's edge", () => {
  expect(previewOf(environments.staging)).toMatchObject({
    url: "https://123.preview.example.com",
    join: "firsthop-production",
    basicAuth: environments.staging.basicAuth,
    noindex: true,
    schedules: {},
  });
});

test("a preview has Postgres's parameters, but for sizes that were chosen for more memory", () => {
  const postgres = { memoryMb: 4096, parameters: { shared_buffers: "2GB", work_mem: "64MB", jit: false } };
  expect(previewOf(staging({ postgres })).postgres.parameters).toEqual({ jit: "off" });
});

test("a preview of a large owner is a small guest with stores of its own", () => {
  const job = { command: ["job"], memoryMb: 2048 };
  const preview = previewOf(
    staging({
      app: { ...app, replicas: 4, memoryMb: 2048 },
      workers: { big: { ...job, replicas: 3 }, tiny: { ...job, memoryMb: 64 } },
      schedules: { nightly: { ...job, cron: "0 3 * * *" } },
      accessories: { search: { image: "team/search:1.2.3" } },
      redirects: { "old.example.com": "staging.example.com" },
      tls: { dns: { provider: "cloudflare", secrets: ["CF_TOKEN"] }, hsts: "1d" },
      flood: { perSecond: 7, connections: 9 },
      limits: { state: { valkeyMegabytes: 100 } },
      metrics: { scrapers: ["prometheus"] },
      postgres: "external",
      valkey: { maxMemoryMb: 1024 },
      previews: { ...previews, memoryMb: 100, schedules: true },
    }),
  );
  expect(preview).toMatchObject({
    join: "firsthop-staging",
    domains: ["123.preview.example.com"],
    app: { replicas: 1, memoryMb: 100 },
    workers: { big: { replicas: 1, memoryMb: 100 }, tiny: { memoryMb: 64 } },
    schedules: { nightly: { memoryMb: 100 } },
    accessories: { search: { memoryMb: 100 } },
    postgres: { memoryMb: 128 },
    valkey: { maxMemoryMb: 32 },
    tls: { hsts: 86_400_000 },
    flood: { perSecond: 7 },
    metrics: { scrapers: [] },
  });
  expect([preview.redirects, preview.previews]).toEqual([{}, undefined]);
  expect(previewOf(staging({ postgres: false })).postgres).toBe(false);
});

test("it takes only the listed secrets and those of the deploy", () => {
  const preview = previewOf(
    staging({
      app: {
        build: { context: ".", secrets: ["NPM_TOKEN"] },
        secrets: ["LISTED", "UNLISTED", "REPLACED", "DROPPED"],
        env: { OTHER: { from: "secrets.REFERRED" } },
      },
      ...{ postgres: "external", valkey: "external", tls: { certificate: "own" } },
      basicAuth: { user: "team", passwordSecret: "SITE" },
      registries: [{ address: "ghcr.io", username: "ci", passwordSecret: "PULL" }],
      previews: { ...previews, secrets: ["LISTED"], env: { REPLACED: "test", DROPPED: undefined } },
    }),
  );
  const madeUp = madeUpSecretNames(preview);
  const taken = secretNames(preview).filter((name) => !madeUp.includes(name));
  expect(taken.sort()).toEqual(["LISTED", "PULL", "SITE", "TLS_CERTIFICATE", "TLS_KEY"]);
  expect(madeUp).toEqual(expect.arrayContaining(["UNLISTED", "REFERRED", "NPM_TOKEN", "POSTGRES_PASSWORD"]));
  expect(preview.app.secrets).toEqual(["LISTED", "UNLISTED"]);
});

test("its state is never the environment's", () => {
  const state = (backend) => {
    const preview = previewOf(staging({ backend }));
    return [preview.backend?.local?.path, workspaceOf(preview)];
  };
  expect(state({ local: { path: "/srv/s.tfstate" } })).toEqual(["/srv/s.123.tfstate", undefined]);
  expect(state({ pg: {} })).toEqual([undefined, "preview.staging.123"]);
  expect(workspaceOf({ id: "staging", backend: { pg: {} } })).toBeUndefined();
});

test("no environment can have a preview's name or key", () => {
  fc.assert(
    fc.property(fc.stringMatching(PREVIEW_ID), (id) => {
      const name = previewName("firsthop-staging", id);
      expect([isPreviewName(name), name.length <= 24]).toEqual([true, true]);
      expect([previewName("firsthop-other", id), previewName("firsthop-staging", `${id}0`)]).not.toContain(
        name,
      );
      expect(readDescription("real", staging({ name })).problems).toMatchObject([{ path: "real.name" }]);
      expect(readDescription(`staging.${id}`, staging({ name: "real" })).problems).toHaveLength(1);
    }),
  );
});

test.each([
  [{ previews: { domain: "preview.example.com" } }, "has no star"],
  [{ previews: { ...previews, secrets: ["POSTGRES_PASSWORD"] } }, "a name that firsthop generates"],
  [
    { previews: { ...previews, secrets: ["DATABASE_URL"] }, postgres: "external" },
    "a name that firsthop generates",
  ],
  [{ previews: { ...previews, secrets: ["TYPO"] } }, "TYPO is no secret of this environment"],
  [
    { app: { ...app, secrets: ["SITE"] }, basicAuth: { user: "team", passwordSecret: "SITE" } },
    "the real SITE",
  ],
  [{ domain: ["example.com", previews.domain], tls: false }, "itself"],
  [{ backend: { http: { lock_address: "https://state.example.com" } } }, "the http backend holds one"],
  [{ swarm: true }, "a swarm's takes none"],
])("%j is refused", (more, words) => {
  expect(readDescription("staging", staging(more)).problems).toContainEqual({
    path: expect.stringMatching(/^staging\.previews/),
    message: expect.stringContaining(words),
  });
});

const project = new Project().describe({ staging: staging(), production: { app, domain: "example.com" } });
afterAll(() => project.remove());

test.each([
  [["up", "staging", "../x"], '"../x" cannot be the ID of a preview'],
  [["down", "staging", ""], '"" cannot be the ID of a preview'],
  [["down", "stage", "1"], "Use one of: staging, production"],
  [["up", "production", "1"], "production.previews"],
])("preview %j is refused before the host is asked", async (args, words) => {
  expect(await project.firsthop("preview", ...args)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(words),
  });
});
