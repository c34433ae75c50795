/** The provider takes a network that it could not look up for a deleted one. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, wipe } from "../support/lab.ts";
import { buildPage, startLine } from "../support/line.ts";
import { Project, succeeded } from "../support/project.ts";

const NAME = "firsthop-blip";
const project = new Project(SECRETS);
const line = startLine(project.path("engine.sock"));

const site = (app) =>
  project.describe({
    blip: fixtureEnvironment(8191, {
      engine: line.engine,
      postgres: false,
      allowDataLoss: true,
      app: { image: `${NAME}:1`, healthPath: "/", stopTimeout: "1s", ...app },
    }),
  });
const networks = () => docker("network", "ls", "--format", "{{.ID}} {{.Name}}", "-f", `name=${NAME}`);
const running = async () => [
  (await containers(NAME))
    .filter(({ Name }) => /-(edge|valkey|app-\w+)$/.test(Name))
    .map(({ Id, State }) => `${Id} ${State.StartedAt}`)
    .sort(),
  await networks(),
];

beforeAll(async () => {
  await buildPage(`${NAME}:1`);
  await site().init("blip");
  await project.apply("blip");
});

afterAll(async () => {
  line.close();
  await wipe(NAME);
  project.remove();
});

describe("one site", () => {
  test("a failed look-up removes and doubles nothing, and the printed command mends the state", async () => {
    const before = await running();
    const id = await docker("network", "inspect", "-f", "{{.Id}}", `${NAME}-data`);
    line.drops = new RegExp(`^GET \\S*/networks/${id}`);
    const first = await project.tryApply("blip");
    line.drops = undefined;
    expect(await running()).toEqual(before);
    expect(first.output).toMatch(/takes a network of firsthop-blip for deleted|state has lost/);

    const { output } = await project.tryApply("blip");
    const [command] = /\S+ -chdir=.* import docker_network\.data \w+/.exec(output);
    succeeded(await project.run("sh", ["-c", command]));
    await project.apply("blip");
    expect(await running()).toEqual(before);
  });

  test("a network that was really deleted is made anew", async () => {
    const network = `${NAME}-public`;
    await docker("network", "disconnect", network, `${NAME}-edge`);
    await docker("network", "rm", network);
    await project.apply("blip");
    expect((await containers(NAME, "edge"))[0].NetworkSettings.Networks).toHaveProperty(network);
  });

  test("networks that are meant to go can go", async () => {
    await site({ outbound: false }).apply("blip");
    expect(await networks()).not.toContain("outbound");
    succeeded(await project.terraform("blip", "destroy", "-auto-approve"));
    expect(await networks()).toBe("");
  });
});
