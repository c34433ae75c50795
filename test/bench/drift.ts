/** `firsthop drift` against a bare `terraform plan`, on one deployed environment. Run it in the lab, after a build. */
import { buildFixture, fixtureEnvironment, SECRETS, WORK } from "../deployed/fixture/index.ts";
import { wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO } from "../support/run.ts";
import { render } from "./support/report.ts";
import { interleave, median, ratios, spread } from "./support/samples.ts";

const ID = "bench-drift";
const ROUNDS = 9;
const TARGET = 2;

export async function measure() {
  const project = new Project(SECRETS);
  try {
    await buildFixture();
    project.describe({
      [ID]: fixtureEnvironment(8440, { app: { replicas: 2 }, workers: { jobs: { command: WORK } } }),
    });
    // As users have it: compiled.
    project.write(
      "main.mjs",
      project.read("main.mjs").replace(/\/stacks\/(\w+)\.ts"/g, '/dist/stacks/$1.js"'),
    );
    await project.init(ID);
    await project.apply(ID);

    const contenders = {
      plan: () => project.terraform(ID, "plan", "-detailed-exitcode"),
      drift: () => project.run("node", [`${REPO}/dist/cli/main.js`, "drift", ID]),
    };
    const { plan, drift } = await interleave(contenders, { rounds: ROUNDS }, async (command) => {
      const started = performance.now();
      succeeded(await command());
      return (performance.now() - started) / 1000;
    });
    const ratio = ratios(drift, plan);
    return {
      targets: [
        {
          measure: "`firsthop drift` over `terraform plan`",
          result: spread(ratio, 2, "×"),
          target: `at most ${TARGET}×`,
          met: median(ratio) <= TARGET,
        },
      ],
      tables: [
        [
          ["Command", `Seconds: median (quartiles) of ${ROUNDS}`],
          ["`terraform plan`", spread(plan, 2)],
          ["`firsthop drift`", spread(drift, 2)],
        ],
      ],
    };
  } finally {
    await wipe(`firsthop-${ID}`);
    project.remove();
  }
}

if (import.meta.main) console.log(render(await measure()));
