/** Runs the sections named on the command line, or all. A missed target is a result; only a broken run fails. */
import { parseArgs } from "node:util";
import { publish, render } from "./support/report.ts";

const SECTIONS = {
  decisions: { about: "decisions a second, against the peers" },
  budgets: { about: "take, against guard" },
  shortcuts: { about: "a blocked key, and a request out of scope" },
  http: { about: "the example app's throughput", needs: ["build"] },
  addresses: { about: "a million addresses: heap, time and bytes in Valkey" },
  flood: { about: "a bystander while another client floods the edge", needs: ["engine"] },
  edge: {
    about: "the connection limit: its cost, and the memory that one address can take",
    needs: ["engine"],
  },
  deploy: { about: "deploy time, against cdktf deploy", needs: ["engine"] },
  drift: { about: "the drift check's time", needs: ["build", "engine"] },
  idle: {
    about: "the CPU of an environment with no visitors, and the agent's memory",
    needs: ["build", "engine"],
  },
  volume: {
    about: "the command's memory while a 1 GB volume is backed up and restored",
    needs: ["build", "engine"],
  },
  repository: {
    about: "a scheduled backup of 1 GB under load: failed requests, memory and upload",
    needs: ["build", "engine", "bucket"],
  },
  wal: {
    about: "pgbench with the write-ahead log kept, and an upload after a day's worth",
    needs: ["build", "engine", "bucket"],
  },
  unchanged: {
    about: "the CPU of a backup of 1 GB of unchanged files",
    needs: ["build", "engine", "bucket"],
  },
};

const USAGE = `Usage: npm run bench -- [--write] [SECTION…]

${Object.entries(SECTIONS)
  .map(([name, { about }]) => `  ${name.padEnd(11)}${about}`)
  .join("\n")}

  --write    rewrite these sections' figures in docs/performance.md`;

function readArguments() {
  try {
    const flag = { type: "boolean" };
    const options = { write: flag, help: flag, "list-needs": flag };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const unknown = positionals.find((name) => !Object.hasOwn(SECTIONS, name));
    if (unknown !== undefined) throw new Error(`There is no section "${unknown}".`);
    return { ...values, names: positionals.length > 0 ? positionals : Object.keys(SECTIONS) };
  } catch (error) {
    console.error(`${error.message}\n\n${USAGE}`);
    process.exit(1);
  }
}

async function runSection(name, write) {
  const started = performance.now();
  console.log(`\n## ${name}: ${SECTIONS[name].about}\n`);
  try {
    const { measure } = await import(`./sections/${name}.ts`);
    const result = await measure();
    console.log(`${render(result)}\n\nTook ${Math.round((performance.now() - started) / 1000)} s.`);
    if (write) publish(name, result);
  } catch (error) {
    console.error(`The section ${name} could not finish, so it has no new figures.`, error);
    process.exitCode = 1;
  }
}

const { names, write, help, "list-needs": listsNeeds } = readArguments();
if (help) console.log(USAGE);
else if (listsNeeds) console.log(names.flatMap((name) => SECTIONS[name].needs ?? []).join(" "));
else for (const name of names) await runSection(name, write);
// A section that broke may have left a connection open.
process.exit();
