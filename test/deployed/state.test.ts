/** A team with an SSH key and nothing else: no backend, and no secret of its own. */
import { copyFileSync, existsSync, readdirSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { containers, docker, everything, hostRecord, IMAGES } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { must } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";
import { story } from "../support/story.ts";
import { Team } from "../support/team.ts";
import { buildFixture } from "./fixture/index.ts";

const ID = "team";
const SERVERS = /-(edge|valkey|postgres)$/;
const inFile = (path) => ({ backend: { local: { path } } });
let sshd, team, ann, ben;

beforeAll(async () => {
  [sshd] = await Promise.all([startSshd(2207), buildFixture()]);
  // No engine answers locally, so all that happens goes through sshd.
  team = new Team(ID, 8601, sshd.settings, { DOCKER_HOST: "unix:///nonexistent" });
  ann = team.checkout();
  ben = team.checkout();
});

afterAll(() => Promise.all([sshd.stop(), team.remove()]));

const step = story();

step("two checkouts take turns with both commands, and a prune between them loses nothing", async () => {
  await team.ship(ann, "r1");
  const servers = await team.starts(SERVERS);
  await team.withoutFailedLogins(async () => {
    await team.describe(ben, "r2").deploy(ID);
    await docker("container", "prune", "--force", "--filter", `label=firsthop.name=${team.name}`);
    expect(await docker("volume", "ls", "-q", "-f", "dangling=true", "-f", `name=${team.name}-state`)).toBe(
      "",
    );
    expect(await team.ship(ann, "r2")).toContain("is up to date");
    await team.ship(ben, "r3");
    await team.describe(ann, "r4").apply(ID);
  });
  await team.expectToServe("r4");
  expect(await team.starts(SERVERS)).toEqual(servers);
  for (const project of [ann, ben])
    expect(readdirSync(project.path(".firsthop")).filter((name) => name.includes("tfstate"))).toEqual([]);
});

step("the state is given to nobody on this machine who lacks the password", async () => {
  const { url, password } = JSON.parse(ann.read(`cdktf.out/stacks/${ID}/deploy-process.json`));
  const ask = async (login) =>
    (await fetch(url, { headers: { authorization: `Basic ${btoa(login)}` } })).status;
  expect([await ask("firsthop:a guess"), await ask(`firsthop:${password}`)]).toEqual([401, 200]);
  expect(ann.read(`cdktf.out/stacks/${ID}/cdk.tf.json`)).not.toContain(password);
});

step(
  "a deploy that is killed after it replaced a server leaves a state that the other deploys from",
  async () => {
    const deploy = team.describe(ann, "r5", { edge: { memoryMb: 300 } }).startShipping("deploy", ID);
    await vi.waitUntil(() => deploy.output().includes("Switch the routes"), {
      timeout: 120_000,
      interval: 10,
    });
    deploy.child.kill("SIGKILL");
    await deploy.done;

    const printed = await team.ship(ben, "r4");
    expect(printed).toMatch(/Restarts: yes\. Requests at risk: yes.*did not finish.*Traefik/s);
    await team.expectToServe("r4");
    expect(await containers(team.name, "app")).toHaveLength(1);
    succeeded(await ben.firsthop("drift", ID));
  },
);

step("a stopped Postgres and a stopped replica are started by a deploy that changes nothing", async () => {
  await docker("stop", `${team.name}-postgres`);
  expect(await team.ship(ben, "r4")).toContain("-postgres` is stopped");
  await team.expectToServe("r4");

  await docker("stop", (await containers(team.name, "app"))[0].Id);
  await team.describe(ann, "r4").apply(ID);
  await team.expectToServe("r4");
  expect(await ann.pendingChanges(ID)).toBe("");
});

step("a server whose new image does not start is replaced by the old one again", async () => {
  const image = "firsthop-lab/valkey:9.1.99";
  const dockerfile = `FROM ${IMAGES.valkey}\nRUN printf '#!/bin/sh\\necho broken; exit 3' >"$(command -v valkey-server)"`;
  await must("docker", ["build", "--tag", image, "-"], { input: dockerfile });
  const [before] = await containers(team.name, "valkey");
  const { code, output } = await team.tryShip(ben, "r4", { valkey: { image } });
  expect([code, output]).toEqual([
    1,
    expect.stringMatching(/broken.*previous \S+valkey is running again.*Still serving/s),
  ]);
  expect((await containers(team.name, "valkey"))[0]).toMatchObject({
    Image: before.Image,
    State: { Running: true },
  });
  await team.expectToServe("r4");

  await team.ship(ann, "r4");
  succeeded(await ann.firsthop("drift", ID));
});

step("another project's environment of the same name is not taken over", async () => {
  const stranger = team.checkout();
  const other = { domain: "other.test" };
  const before = await hostRecord(team.name);
  await team.expectRefusal(
    () => team.tryShip(stranger, "other", other),
    /another project's.*allowDataLoss: \["domain"\]/,
  );
  await team.expectRefusal(() => stranger.tryApply(ID), /another project's.*allowDataLoss: \["domain"\]/);
  expect(await hostRecord(team.name)).toEqual(before);
});

step("--yes stops at another engine", async () => {
  const engine = sshd.settings.engine.replace("root@", "");
  await team.expectRefusal(
    () => team.tryShip(ann, "r4", { engine }),
    /no data moves with it.*allowDataLoss: \["engine"\]/,
  );
});

step("setting a backend moves the state, which cdktf leaves to firsthop", async () => {
  const { state } = await hostRecord(team.name);
  await team.expectRefusal(
    () => team.describe(ben, "r4", inFile("moved.tfstate")).tryApply(ID),
    /backend has changed/,
  );
  const planned = await ben.firsthop("plan", ID);
  expect(planned.output).toMatch(/Restarts: no.*the state moves: it is on the host/s);
  expect((await hostRecord(team.name)).state).toBe(state);

  const starts = await team.starts();
  expect(await ben.ship(ID)).toContain("was on the host, and is now in moved.tfstate");
  expect(JSON.parse(ben.read("moved.tfstate")).lineage).toBe(JSON.parse(state).lineage);
  expect((await hostRecord(team.name)).state).toBeUndefined();
  expect(await team.starts()).toEqual(starts);
});

step("a checkout with no state is refused, and its destroy then removes nothing", async () => {
  const stranger = team.checkout();
  const before = await everything(team.name);
  const settings = { ...inFile("moved.tfstate"), allowDataLoss: true };
  await team.expectRefusal(() => team.tryShip(stranger, "r4", settings), /this state does not know it/);
  await team.expectRefusal(() => stranger.tryApply(ID), /this state does not know it/);
  expect(stranger.read("moved.tfstate")).not.toContain('docker_volume",');
  succeeded(await stranger.terraform(ID, "destroy", "-auto-approve"));
  expect(await everything(team.name)).toEqual(before);
});

step("a state that is one deploy old is refused", async () => {
  copyFileSync(ben.path("moved.tfstate"), ann.path("moved.tfstate"));
  const settings = { ...inFile("moved.tfstate"), edge: { memoryMb: 320 } };
  await team.ship(ben, "r4", settings);
  await team.expectRefusal(() => team.tryShip(ann, "r4", settings), /is older than the last deploy.*-edge/);
  await team.expectRefusal(() => ann.tryApply(ID), /is older than the last deploy.*-edge/);
});

step("a state that was recorded for another environment is never used", async () => {
  const staging = new Team("staging", 8602, sshd.settings);
  const refused = () => staging.tryShip(ben, "r4", { ...inFile("moved.tfstate"), allowDataLoss: true });
  await team.expectRefusal(refused, /is that of team, not of staging/);
  await team.expectRefusal(() => ben.tryApply("staging"), /is that of team, not of staging/);
  expect(await everything(staging.name)).toEqual([]);
});

step("removing the backend moves the state back, and a destroy leaves nothing", async () => {
  const settings = { edge: { memoryMb: 320 }, allowDataLoss: ["postgres", "valkey"] };
  expect(await team.ship(ben, "r4", settings)).toContain("was in moved.tfstate, and is now on the host");
  expect(existsSync(ben.path("moved.tfstate"))).toBe(false);
  succeeded(await team.describe(ann, "r4", settings).startShipping("destroy", ID).done);
  expect(await everything(team.name)).toEqual([]);
});
