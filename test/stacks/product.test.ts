/** Volumes, accessories and references: what is refused, what the invariants hold, and what a reviewer is told. */
import { describe, expect, test } from "vitest";
import { compareWithBase } from "../../cli/review/plan/compare.ts";
import { reviewOf } from "../../cli/review/plan/review.ts";
import { Container } from "../../stacks/cdktf.ts";
import { readDescription } from "../../stacks/description/environment.ts";
import { listProblems } from "../../stacks/description/problems.ts";
import { checkStack } from "../../stacks/invariants/check.ts";
import { expression } from "../../stacks/terraform/templates.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const SEARCH = { image: "getmeili/meilisearch:v1.15.2", port: 7700, volumes: { index: "/meili_data" } };
const search = (changes) => ({ accessories: { search: { ...SEARCH, ...changes } } });
const app = (changes) => ({ app: { ...MINIMAL.app, ...changes } });
const PRODUCT = {
  ...app({ volumes: { uploads: "/data" }, replicas: 2 }),
  ...search(),
  workers: { mail: { command: ["mail"] } },
};
const read = (changes) => readDescription("production", { ...MINIMAL, ...changes });
const synth = inProcessSynth({ reportOnly: true });

test.for([
  [app({ volumes: { Uploads: "/data" } }), /app.volumes.Uploads: .*lower-case/],
  [app({ volumes: { uploads: "data" } }), /app.volumes.uploads: "data" is not an absolute path/],
  [app({ volumes: { uploads: "/data/../etc" } }), /has a dot for a folder/],
  [app({ volumes: { a: "/data", b: "/data/b" } }), /volumes.b: "\/data\/b" is in the volume a already/],
  [app({ volumes: { a: "/run" } }), /overlaps \/run\/secrets/],
  [app({ volumes: { a: "/cache" }, writable: ["/cache"] }), /is in memory/],
  [app({ env: { A: { from: "postgres.pass" } } }), /app.env.A.from: "postgres.pass" is nothing.*password/],
  [app({ env: { A: { from: "secrets.EDGE_SECRET" } } }), /is nothing that firsthop knows/],
  [app({ env: { "A=B": "c" } }), /is not a variable's name/],
  [app({ cpus: 0 }), /app.cpus: 0 is out of range/],
  [app({ capabilities: ["SYS_ADMIN"] }), /"SYS_ADMIN" is not a capability that a container may keep/],
  [{ ...app({ env: { A: { from: "postgres.host" } } }), postgres: false }, /needs postgres, which is false/],
  [{ ...app({ env: { A: { from: "valkey.host" } } }), valkey: "external" }, /only "valkey.url" is/],
  [
    { app: { build: { context: ".", args: { A: { from: "postgres.url" } } } } },
    /args.A.from: "postgres.url" is a secret.*app.build.secrets/,
  ],
  [{ ...app({ stopFirst: true }), swarm: true }, /app.stopFirst: A swarm/],
  [search({ image: "getmeili/meilisearch:latest" }), /accessories.search.image: .* has a floating tag/],
  [search({ ports: [7700] }), /accessories.search.ports: There is no such setting/],
  [search({ port: undefined, healthPath: "/health" }), /search.port: healthPath needs it/],
  [search({ stores: false, env: { DB: { from: "postgres.url" } } }), /search.stores: false keeps it from/],
  [{ ...search({ env: { DB: { from: "postgres.url" } } }), postgres: "external" }, /search.outbound: false/],
  [{ accessories: { postgres: SEARCH } }, /"postgres" is a name that firsthop uses/],
])("refuses %j", ([changes, message]) => {
  const { problems } = read(changes);
  expect(listProblems(problems)).toMatch(message);
  expect(problems).toHaveLength(1);
});

test("reads paths and capabilities as people type them", () => {
  const { environment } = read(app({ volumes: { uploads: " /data/ " }, capabilities: ["cap_chown "] }));
  expect(environment.app).toMatchObject({ volumes: { uploads: "/data" }, capabilities: ["CHOWN"] });
});

describe("the invariants", () => {
  const findings = (customize, more) => {
    const { json, environment } = synth({ ...PRODUCT, ...more }, customize);
    return checkStack(json, environment).findings.map(({ code, resource }) => `${code} ${resource}`);
  };
  const override = (path, value) => (parts) => parts.stack.addOverride(`resource.${path}`, value);
  const on = (key) => [{ name: expression(`docker_network.${key}.id`) }];
  const mounting = (key) => [{ type: "volume", source: `firsthop-production-${key}`, target: "/data" }];
  const ACCESSORY = "docker_container.accessory_search";

  test.for([{}, { swarm: true }])("pass a whole product, with %j", (more) => {
    expect(findings(undefined, more)).toEqual([]);
  });

  test.for([
    [`published-port ${ACCESSORY}`, override(`${ACCESSORY}.ports`, [{ internal: 7700 }])],
    [`network-isolation ${ACCESSORY}`, override(`${ACCESSORY}.networks_advanced`, on("data"))],
    [`network-isolation ${ACCESSORY}`, override(`${ACCESSORY}.networks_advanced`, on("app"))],
    ["network-isolation docker_network.accessories", override("docker_network.accessories.internal", false)],
    [`create-before-destroy ${ACCESSORY}`, override(`${ACCESSORY}.lifecycle.create_before_destroy`, true)],
    [`shared-volume ${ACCESSORY}`, override(`${ACCESSORY}.count`, 2)],
    [`data-not-kept ${ACCESSORY}`, override(`${ACCESSORY}.mounts`, null)],
    [
      "data-not-kept docker_container.worker_mail",
      override("docker_container.worker_mail.tmpfs./data", "rw"),
    ],
    ["data-not-kept docker_volume.files", override("docker_volume.files.lifecycle.prevent_destroy", false)],
    [
      "shared-volume docker_container.app",
      override("docker_container.app.mounts", mounting("accessory_search_index")),
    ],
    [
      "shared-volume docker_container.own",
      ({ stack }) =>
        new Container(stack, "own", { name: "own", image: "own:1", mounts: mounting("app_uploads") }),
    ],
    [
      "not-pinned docker_service.app",
      override("docker_service.app.task_spec.placement", null),
      { swarm: true },
    ],
    [
      "not-pinned docker_service.accessory_search",
      override("docker_service.accessory_search.task_spec.placement", null),
      { swarm: true },
    ],
  ])("find %s", ([finding, customize, more]) => {
    expect(findings(customize, more)).toContain(finding);
  });
});

describe("a review", () => {
  const review = (from, to, more) => {
    const [base, stack] = [synth(from), synth(to)];
    return reviewOf(stack, { ...compareWithBase(stack, base), ...more });
  };

  test("tells of a new accessory in words, with what it gets and what is loosened", () => {
    const loose = { user: "0", capabilities: ["CHOWN"], secrets: ["MEILI_MASTER_KEY"], backup: false };
    const { changes, dataAtRisk } = review({}, search({ ...loose, env: { DB: { from: "postgres.url" } } }));
    expect(changes).toEqual([
      "a new accessory `search`: `getmeili/meilisearch:v1.15.2`, which the app reaches as `search:7700` and which is never published. It gets the secrets `MEILI_MASTER_KEY`, `POSTGRES_PASSWORD`. It can reach Valkey and Postgres, and cannot reach the internet. Looser than by default: it runs as root, keeps CHOWN",
      "a new volume `accessories.search.volumes.index`: `/meili_data` is kept across deploys, and is in NO backup",
    ]);
    expect(dataAtRisk).toEqual([]);
  });

  test.for([
    ["a release", app({ ...PRODUCT.app, image: "team/app:1.5.0" }), [/^the app/, /^the worker/], []],
    ["an accessory's change", search({ memoryMb: 1024 }), [/^the accessory `search`: stopped/], []],
    [
      "a second volume",
      app({ ...PRODUCT.app, volumes: { uploads: "/data", b: "/b" } }),
      [/^the agent.*starts again$/, /app/, /worker/],
      [],
    ],
    [
      "a renamed volume",
      app({ ...PRODUCT.app, volumes: { files: "/data" } }),
      [/^the agent.*starts again$/, /app/, /worker/],
      [/`app.volumes.uploads` would be DELETED; the deploy refuses/],
    ],
    [
      "a dropped accessory",
      { accessories: {} },
      [/agent/, /app/, /worker/, /search.*removed/],
      [/index` would be DELETED/],
    ],
  ])("says what %s restarts and risks", ([, changes, restarts, risks]) => {
    const result = review(PRODUCT, { ...PRODUCT, ...changes });
    expect(result.restarts).toEqual(restarts.map((pattern) => expect.stringMatching(pattern)));
    expect(result.dataAtRisk).toEqual(risks.map((pattern) => expect.stringMatching(pattern)));
  });

  test("says that taking over a VOLUME stops the site, and loses nothing", () => {
    const result = review({}, app({ volumes: { uploads: "/data" } }), { anonymousVolumes: ["/data"] });
    expect(result.requestsAtRisk).toEqual([
      expect.stringMatching(/every request fails.*`\/data` to be taken/),
    ]);
    expect(result.dataAtRisk).toEqual([]);
  });

  test("does not show what a variable held before it became a secret", () => {
    const { changes } = review(
      app({ env: { KEY: "hunter2" } }),
      app({ env: { KEY: { from: "secrets.KEY_1" } } }),
    );
    expect(changes).toEqual(["`app.env.KEY` becomes the value of `secrets.KEY_1`"]);
  });
});
