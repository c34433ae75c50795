/** What a repair would do about recorded deployments, changed as a hand would change the host. */
import { describe, expect, test } from "vitest";
import { withRemedies } from "../../cli/review/drift/render.ts";
import { Recording } from "../support/recorded.ts";

const RERUN = ["terraform_data.prepare", "terraform_data.switch"];
const actions = (site) => site.steps.map(({ action }) => action);

describe.each(["host", "swarm"])("on a %s", (runtime) => {
  test("nothing is done about no drift, or about what is left to a person", () => {
    const site = new Recording(runtime);
    expect(site.steps).toEqual([]);
    site.addContainer("guest", { network: "data" });
    expect(site.drift).toHaveLength(1);
    expect(site.steps).toEqual([]);
  });

  test("stores are woken and saved, then replaced apart from the replicas", () => {
    const site = new Recording(runtime);
    const [valkey, postgres, app] = ["valkey", "postgres", "app"].map((id) => site.container(id));
    valkey.info.State.Paused = true;
    postgres.reading.altered.fsync = "off";
    app.fault = "no answer";
    const stores = [`${site.type}.postgres`, `${site.type}.valkey`];
    expect(site.steps).toMatchObject([
      {
        action: "safeguard",
        role: "postgres",
        id: postgres.info.Id,
        says: expect.stringContaining("ALTER SYSTEM"),
      },
      { action: "unpause", id: valkey.info.Id },
      { action: "safeguard", role: "valkey", id: valkey.info.Id, says: expect.stringContaining("AOF") },
      {
        action: "apply",
        replace: stores,
        targets: stores,
        says: expect.stringContaining("its volume is kept"),
      },
      { action: "apply", replace: [...RERUN, expect.stringContaining(`${site.type}.app`)], targets: [] },
    ]);
  });

  test("a moved tag is pointed back at the deployed image", () => {
    const site = new Recording(runtime);
    const { name, image_id: id } = site.instance("app", "docker_image").attributes;
    site.live.images.set(name, "sha256:other");
    expect(site.steps).toMatchObject([{ action: "retag", id, name }, { replace: RERUN }]);
  });

  test("a lost volume is announced as empty", () => {
    const site = new Recording(runtime);
    site.loseVolume("postgres");
    expect(site.steps).toMatchObject([
      { replace: RERUN, says: expect.stringContaining("-postgres anew, EMPTY") },
    ]);
  });

  test("a store that keeps its data elsewhere is refused", () => {
    const site = new Recording(runtime);
    site.container("valkey").info.Mounts = [];
    if (runtime === "swarm") site.service("valkey").service.Spec.TaskTemplate.ContainerSpec.Mounts = [];
    expect(() => site.steps).toThrow(`keeps its data outside ${site.name}-valkey`);
  });

  test("a hand-made network is removed, unless a stranger is on it", () => {
    const site = new Recording(runtime);
    site.addContainer("copy", { network: "data", Labels: site.labels("postgres") });
    site.addContainer("guest", { network: "data" });
    site.network("data").Id = "other";
    expect(() => site.steps).toThrow("others are on it: guest.");
    site.live.others.pop();
    expect(actions(site).join()).toMatch(/remove,remove-network,apply/);
  });
});

test("a container that has taken a name is removed if it is a copy, and kept if it is someone else's", () => {
  const site = new Recording("host");
  const { info } = site.container("app");
  info.Id = "0123456789";
  expect(site.steps[0]).toMatchObject({ action: "remove", id: info.Id });
  info.Config.Labels = {};
  expect(site.steps[0]).toMatchObject({
    action: "set-aside",
    name: expect.stringMatching(/-set-aside-012345$/),
  });
});

test("the containers on a lost network are replaced, and a stopped Valkey is not asked to save", () => {
  const site = new Recording("host");
  Object.assign(site.network("data"), { Id: "other", Name: "other" });
  Object.assign(site.container("valkey").info.State, { Status: "exited", Running: false });
  expect(site.steps.map(({ replace }) => replace)).toEqual([
    ["docker_container.postgres", "docker_container.valkey", "terraform_data.prepare"],
    [...RERUN, "docker_container.app[0]", "docker_container.worker_jobs[0]"],
  ]);
});

test("a stray service is removed, but nothing is done while two nodes are marked as holding the data", () => {
  const site = new Recording("swarm");
  site.addService("copy", { Labels: site.labels("app") });
  expect(site.steps).toMatchObject([{ action: "remove-service", id: "copy" }, { action: "apply" }]);
  site.live.nodes.push({ ...site.live.nodes[0], ID: "second" });
  expect(() => site.steps).toThrow("docker node update --label-rm");
});

test.each([
  ["acme", null, true],
  ["acme", 3, false],
  ["own", null, false],
])(
  "a certificate that is %s, with %s days left, is ordered again: %s",
  (certificate, daysLeft, repairable) => {
    const site = new Recording("host");
    site.describe(({ tls }) => Object.assign(tls, { certificate }));
    site.container("edge").reading.certificates[0].daysLeft = daysLeft;
    site.live.now += 3_600_000;
    const [{ remedy: _, ...found }] = site.drift;
    expect(withRemedies(site.drift)).toEqual([{ ...found, kind: "certificate", repairable }]);
    const order = { replace: RERUN, says: expect.stringContaining("order a certificate for app.test again") };
    expect(site.steps).toMatchObject(repairable ? [order] : []);
  },
);
