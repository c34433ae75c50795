/** What the preview workflow's jobs are given, and what its steps do as a pull request closes. GitHub and the host are stand-ins. */
import { chmodSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Project } from "../support/project.ts";
import { REPO } from "../support/run.ts";

const textOf = (name) => readFileSync(`${REPO}/templates/workflows/firsthop-${name}.yml`, "utf8");
const WORKFLOW = textOf("preview");
const [head, body] = WORKFLOW.split(/^jobs:$/m);
const job = (name) => body.split(/^ {2}(?=[\w-]+:$)/m).find((each) => each.startsWith(`${name}:`));
const secretsIn = (text) => new Set(text.match(/(?<=\$\{\{.*)\bsecrets\b\S*/g));

test("it names no secret of another workflow, which GitHub would fill in from the repository's", () => {
  const own = ["FIRSTHOP_SECRETS", "SSH_KEY", "SSH_KNOWN_HOSTS"].map((name) => `secrets.${name}_PREVIEW`);
  expect([...secretsIn(WORKFLOW)].sort()).toEqual(own);
  const others = secretsIn(["deploy", "drift", "review", "status"].map(textOf).join(""));
  expect(own.filter((name) => others.has(name))).toEqual([]);
  expect([...secretsIn(job("closed") + job("comment"))]).toEqual([]);
});

test("nothing on the way to down shares a queue or an approval with up", () => {
  expect(job("up")).toMatch(/^ {4}concurrency:.*^ {4}environment: preview$/ms);
  expect(head + job("closed") + job("down")).not.toMatch(/concurrency:|needs:|environment: preview$/m);
});

/** Runs the steps with these IDs. GitHub answers with one of `states` each time, and fails once it has none left. */
async function play(ids, states, failing = "none") {
  const runner = new Project({
    ENVIRONMENT: "staging",
    NUMBER: "7",
    FIRSTHOP_SECRETS: "",
    GITHUB_OUTPUT: "out",
  });
  onTestFinished(() => runner.remove());
  const programs = {
    gh: "head -n 1 states | grep . && sed -i 1d states",
    npx: `[ "$5" != list ] || exec echo '{"previews":[{"id":"7","url":"https://7.test"}]}'
[ "$4" != preview ] || echo "$5" >>calls; [ "$5" != ${failing} ]`,
  };
  for (const [name, script] of Object.entries(programs))
    chmodSync(runner.write(`bin/${name}`, `#!/bin/sh\n${script}\n`).path(`bin/${name}`), 0o755);
  runner.write("states", states.join("\n")).write("calls", "").write("out", "");
  for (const id of ids) {
    if (id === "undo" && !runner.read("out").includes("began=")) continue;
    const [, script] = new RegExp(`id: ${id}\\n.*?run: \\|\\n((?: {10}[^\\n]*\\n)+)`, "s").exec(body);
    await runner.run("bash", ["-eo", "pipefail", "-c", `PATH=$PWD/bin:$PATH\n${script}`]);
  }
  const outcome = runner
    .read("out")
    .match(/(?<=outcome=).*/g)
    ?.at(-1);
  return [runner.read("calls").split("\n").filter(Boolean), outcome];
}

test.for([
  ["an open pull request gets its preview", ["up", "undo"], ["open", "open"], ["up"], "up"],
  ["an up that is approved after the close makes nothing", ["up", "undo"], ["closed"], [], "untouched"],
  ["an up that the close overtakes is undone", ["up", "undo"], ["open", "closed"], ["up", "down"], "removed"],
  ["so is one that failed", ["up", "undo"], ["open", "closed"], ["up", "down"], "removed", "up"],
  ["down removes a closed pull request's", ["down"], ["closed"], ["down"], "removed"],
  ["down spares a reopened one's", ["down"], ["open"], [], "untouched"],
  ["a down that fails is not called done", ["down"], ["closed"], ["down"], undefined, "down"],
  ["with no answer from GitHub, nothing is changed", ["up", "undo", "down"], [], [], undefined],
])("%s", async ([, ids, states, calls, outcome, failing]) => {
  expect(await play(ids, states, failing)).toEqual([calls, outcome]);
});
