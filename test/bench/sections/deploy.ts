import { FIXTURE_IMAGE } from "../../deployed/fixture/index.ts";
import { docker } from "../../support/lab.ts";
import { succeeded } from "../../support/project.ts";
import { STACK, withDeployment } from "../support/deployed.ts";
import { interleave, median, pick, ratios, spread } from "../support/samples.ts";

const PORT = 8191;
const ROUNDS = { rounds: 5, warmUps: 1 };
const TARGETS = { Release: 0.6, "No change": 0.5 };

const COMMANDS = {
  firsthop: {
    start: (project) => project.startShipping("deploy", STACK),
    unchanged: "is up to date",
  },
  cdktf: { start: (project) => project.startDeploy(STACK), unchanged: "No changes." },
};

async function timeDeploy(project, { start, unchanged }, changes) {
  const started = performance.now();
  const printed = succeeded(await start(project).done);
  const total = (performance.now() - started) / 1000;
  if (printed.includes(unchanged) === changes) throw new Error(`The plan was not as meant:\n${printed}`);
  const stages = [...printed.matchAll(/^✓ (.*?) +([\d.]+) s$/gm)].map(([, title, time]) => [
    title,
    Number(time),
  ]);
  return { total, lines: printed.trimEnd().split("\n").length, stages: Object.fromEntries(stages) };
}

/** The least that any release costs: the engine makes one container of the image, starts Node in it, and removes it. */
async function timeBareRun() {
  const started = performance.now();
  await docker("run", "--rm", FIXTURE_IMAGE, "node", "-e", "0");
  return { total: (performance.now() - started) / 1000 };
}

async function compare(project, describe) {
  let release = 0;
  const results = {
    Release: await interleave({ ...COMMANDS, bare: undefined }, ROUNDS, (command) => {
      if (!command) return timeBareRun();
      describe({ app: { replicas: 2, env: { RELEASE: `r${++release}` } } });
      return timeDeploy(project, command, true);
    }),
    "No change": await interleave(COMMANDS, ROUNDS, (command) => timeDeploy(project, command, false)),
  };
  const releases = pick(results.Release, "total");
  const overBare = ratios(releases.firsthop, releases.bare);
  const lines = pick(results.Release, "lines");
  const stages = pick(results.Release, "stages").firsthop;
  return {
    targets: [
      {
        measure: "Release, against a bare `docker run`",
        result: `${spread(overBare, 1, "×")}: ${spread(releases.firsthop, 1, " s")} against ${spread(releases.bare, 2, " s")}`,
        target: "8× a bare `docker run`",
        met: median(overBare) <= 8,
      },
      ...Object.entries(TARGETS).map(([measure, target]) => {
        const total = pick(results[measure], "total");
        const ratio = ratios(total.firsthop, total.cdktf);
        return {
          measure: `${measure}, against \`cdktf deploy\``,
          result: `${spread(ratio, 2, "×")}: ${spread(total.firsthop, 1, " s")} against ${spread(total.cdktf, 1, " s")}`,
          target: `${target}× \`cdktf deploy\``,
          met: median(ratio) <= target,
        };
      }),
      {
        measure: "Lines for a release, against `cdktf deploy`",
        result: `${Math.max(...lines.firsthop)} against ${median(lines.cdktf)}`,
        target: "at most 25",
        met: Math.max(...lines.firsthop) <= 25,
      },
    ],
    tables: [
      [
        ["Stage of a release", "Seconds"],
        ...Object.keys(stages[0]).map((title) => [
          title,
          median(stages.map((each) => each[title])).toFixed(1),
        ]),
      ],
    ],
  };
}

export const measure = () => withDeployment(PORT, {}, compare);
