import { containers, wipe } from "../../support/lab.ts";
import { Project, succeeded } from "../../support/project.ts";
import { STACK, withDeployment } from "../support/deployed.ts";
import { interleave, median, pick, ratios, spread } from "../support/samples.ts";

const PORT = 8191;
const ROUNDS = { rounds: 3, warmUps: 0 };
const TARGET = 1.25;
/** Each phase ends when its line is printed. */
const PHASES = {
  "Start and synthesize": /Initializing the backend/,
  "Initialize and plan": /Plan: |No changes/,
  "Until the new app has started": /docker_container\.app\S*: Creation complete/,
  "Until it is healthy": /-app-\w+ is healthy/,
  "Until Traefik has switched": /Traefik serves the new routes/,
  "Until the old app has drained": /has finished its requests/,
};
const LAST_PHASE = "Remove the old app, and exit";

const literal = (text) => text.replace(/([$%])\{/g, (_, sign) => `${sign}${sign}{`);

/** The images, commands and variables of the deployed containers, with scratch space in place of volumes. */
function copyOf({ Image, Config, Mounts }) {
  const scratch = ["/tmp", ...Mounts.map(({ Destination }) => Destination)];
  return {
    role: Config.Labels["firsthop.role"],
    image: Image,
    user: Config.User,
    entrypoint: Config.Entrypoint?.map(literal),
    command: Config.Cmd?.map(literal),
    env: Config.Env.filter((entry) => !entry.startsWith("RELEASE=")).map(literal),
    tmpfs: Object.fromEntries(scratch.map((path) => [path, "rw,mode=1777"])),
  };
}

async function timeDeploy(project, stack, changes) {
  const started = performance.now();
  const seconds = () => (performance.now() - started) / 1000;
  const { child, done, output } = project.startDeploy(stack);
  const ends = {};
  child.stdout.on("data", () => {
    for (const [phase, line] of Object.entries(PHASES)) if (line.test(output())) ends[phase] ??= seconds();
  });
  const printed = succeeded(await done);
  if (printed.includes("No changes") === changes) throw new Error(`The plan was not as meant:\n${printed}`);
  const result = { total: seconds() };
  let before = 0;
  for (const [phase, end] of [...Object.entries(ends), [LAST_PHASE, result.total]]) {
    result[phase] = end - before;
    before = end;
  }
  return result;
}

async function compare(ours, describe, minimal) {
  const originals = await containers(`firsthop-${STACK}`);
  minimal.write("containers.json", JSON.stringify(originals.map(copyOf)));
  await minimal
    .write("main.mjs", `import "${import.meta.dirname}/../support/minimal-stack.ts";`)
    .deploy("minimal");

  let release = 0;
  const stacks = { firsthop: [ours, STACK], minimal: [minimal, "minimal"] };
  const releases = await interleave(stacks, ROUNDS, ([project, stack]) => {
    release += 1;
    if (project === minimal) minimal.env.RELEASE = `r${release}`;
    else describe({ app: { env: { RELEASE: `r${release}` } } });
    return timeDeploy(project, stack, true);
  });
  const unchanged = await interleave(stacks, ROUNDS, ([project, stack]) => timeDeploy(project, stack, false));
  const running = (await containers("minimal")).filter(({ State }) => State.Running);
  if (running.length !== originals.length) throw new Error("A container of the minimal stack has stopped.");

  const kinds = Object.entries({ Release: releases, "No change": unchanged });
  const cell = (values) => (values.includes(undefined) ? "" : median(values).toFixed(1));
  return {
    targets: kinds.map(([kind, results]) => {
      const total = pick(results, "total");
      const slowdown = ratios(total.firsthop, total.minimal);
      return {
        measure: kind,
        result: `${spread(slowdown, 2, "×")}: ${spread(total.firsthop, 1, " s")} against ${spread(total.minimal, 1, " s")}`,
        target: `${TARGET}× the minimal stack`,
        met: median(slowdown) <= TARGET,
      };
    }),
    tables: [
      [
        ["Seconds", ...kinds.flatMap(([kind]) => Object.keys(stacks).map((name) => `${kind}, ${name}`))],
        ...[...Object.keys(PHASES), LAST_PHASE].map((phase) => [
          phase,
          ...kinds.flatMap(([, results]) => Object.values(pick(results, phase)).map(cell)),
        ]),
      ],
    ],
  };
}

export const measure = () =>
  withDeployment(PORT, {}, async (ours, describe) => {
    const { version } = ours.synthesized(STACK).terraform.required_providers.docker;
    const minimal = new Project({ PROVIDER_VERSION: version });
    try {
      return await compare(ours, describe, minimal);
    } finally {
      await wipe("minimal");
      minimal.remove();
    }
  });
