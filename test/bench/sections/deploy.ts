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

async function compare(project, describe) {
  let release = 0;
  const results = {
    Release: await interleave(COMMANDS, ROUNDS, (command) => {
      describe({ app: { env: { RELEASE: `r${++release}` } } });
      return timeDeploy(project, command, true);
    }),
    "No change": await interleave(COMMANDS, ROUNDS, (command) => timeDeploy(project, command, false)),
  };
  const lines = pick(results.Release, "lines");
  const stages = pick(results.Release, "stages").firsthop;
  return {
    targets: [
      ...Object.entries(TARGETS).map(([measure, target]) => {
        const total = pick(results[measure], "total");
        const ratio = ratios(total.firsthop, total.cdktf);
        return {
          measure,
          result: `${spread(ratio, 2, "×")}: ${spread(total.firsthop, 1, " s")} against ${spread(total.cdktf, 1, " s")}`,
          target: `${target}× \`cdktf deploy\``,
          met: median(ratio) <= target,
        };
      }),
      {
        measure: "Lines for a release",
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
