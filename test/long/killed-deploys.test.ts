/** kill -9 at each stage of a deploy that changes a server, a password and the app. */
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { buildFixture } from "../deployed/fixture/index.ts";
import { containers } from "../support/lab.ts";
import { succeeded } from "../support/project.ts";
import { startSshd } from "../support/sshd.ts";
import { Team } from "../support/team.ts";

const ID = "killed";
let sshd, team, ann, ben;
let round = 0;

/** Starts the command, and gives a function that kills it with all that runs on its machine. */
const COMMANDS = {
  firsthop(project) {
    const deploy = project.startShipping("deploy", ID, "--verbose");
    return { ...deploy, kill: () => deploy.child.kill("SIGKILL") };
  },
  cdktf(project) {
    const deploy = project.startDeploy(ID, { detached: true });
    const kill = () => {
      process.kill(JSON.parse(project.read(".firsthop/process.json")).pid, "SIGKILL");
      process.kill(-deploy.child.pid, "SIGKILL");
    };
    return { ...deploy, kill };
  },
};

const STAGES = {
  "before a server's removal": /edge_preflight: Destroying/,
  "with a server removed": /docker_container\.edge: Destruction complete/,
  "with its successor started": /docker_container\.edge: Creation complete/,
  "in the migration": /Migrating/,
  "with a new replica started": /docker_container\.app\[\d\]: Creation complete/,
  "once the routes have switched": /Traefik serves the new routes/,
  "as the old release is removed": /docker_container\.app\[\d\].*Destroying/,
};

async function killAt(command, cue) {
  const deploy = COMMANDS[command](ann);
  await vi.waitUntil(() => cue.test(deploy.output()) || deploy.child.exitCode !== null, {
    timeout: 120_000,
    interval: 5,
  });
  expect(deploy.output()).toMatch(cue);
  deploy.kill();
  await deploy.done;
  // The provider finishes the request that it had sent.
  await sleep(1000);
}

async function expectSound(release) {
  await team.expectToServe(release);
  expect(await containers(team.name, "app")).toHaveLength(2);
  succeeded(await ben.firsthop("drift", ID));
  expect((await team.visit("/records")).json()).toContain("kept");
}

beforeAll(async () => {
  [sshd] = await Promise.all([startSshd(2208), buildFixture()]);
  team = new Team(
    ID,
    8604,
    { ...sshd.settings, app: { replicas: 2 } },
    { DOCKER_HOST: "unix:///nonexistent" },
  );
  ann = team.checkout();
  ben = team.checkout();
});

afterAll(() => Promise.all([sshd.stop(), team.remove()]));

test("a first deploy that is killed once it serves is completed by the other checkout", async () => {
  team.describe(ann, "r0");
  await killAt("firsthop", STAGES["once the routes have switched"]);
  await team.ship(ben, "r0");
  await team.visit("/record?id=kept");
  await expectSound("r0");
});

test.for(Object.keys(COMMANDS).flatMap((command) => Object.keys(STAGES).map((stage) => [command, stage])))(
  "%s killed %s",
  async ([command, stage]) => {
    round++;
    ann.env.TF_VAR_POSTGRES_PASSWORD = `password-${round}-0123456789abcdef0123456789abcdef`;
    const changes = { edge: { memoryMb: 256 + round } };
    const last = ben.read("main.mjs");
    team.describe(ann, `r${round}`, changes);
    await killAt(command, STAGES[stage]);

    // The other checkout has the same change in one round, and is still behind in the next.
    const isBehind = round % 2 === 0 && stage !== "as the old release is removed";
    if (!isBehind) Object.assign(team.describe(ben, `r${round}`, changes).env, ann.env);
    await (command === "firsthop" ? ben.apply(ID) : ben.ship(ID));
    await expectSound(isBehind ? /"RELEASE":"(\w+)"/.exec(last)[1] : `r${round}`);
  },
);
