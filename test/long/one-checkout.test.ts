import { afterAll, expect, test } from "vitest";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { HOST, wipe } from "../support/lab.ts";
import { Project } from "../support/project.ts";

const PORT = 8790;
const project = new Project(SECRETS).describe({
  raced: fixtureEnvironment(PORT, { postgres: false, app: { env: { RELEASE: "@release" } } }),
});
project.write("main.mjs", project.read("main.mjs").replace('"@release"', "process.env.RELEASE"));

afterAll(async () => {
  await wipe("firsthop-raced");
  project.remove();
});

test("of two deploys from one checkout at one instant, what serves is what exited 0", async () => {
  const deploy = async (RELEASE) => ({
    RELEASE,
    ...(await project.startDeploy("raced", { env: { RELEASE } }).done),
  });
  await buildFixture();
  let serving = await deploy("first");
  expect(serving.code, serving.output).toBe(0);

  for (const round of [1, 2, 3]) {
    const outcomes = await Promise.all([deploy(`a${round}`), deploy(`b${round}`)]);
    serving = outcomes.find(({ code }) => code === 0) ?? serving;
    const answer = await send(`http://app.test:${PORT}/healthz`, { to: HOST });
    expect(answer.json()).toEqual({ release: serving.RELEASE });
    for (const { output } of outcomes.filter((each) => each !== serving))
      expect(output).toContain("is running in this checkout");
  }
});
