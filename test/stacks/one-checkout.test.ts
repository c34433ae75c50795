/** Commands that run at once in one checkout. test/long/one-checkout.test.ts races two real deploys. */
import { once } from "node:events";
import { existsSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { fromProc, fromPs } from "../../stacks/checkout/processes.ts";
import { Project, succeeded } from "../support/project.ts";
import { REPO, start } from "../support/run.ts";

// With HOLD, the app stays on after its synth, and so keeps its command where Terraform would start.
const APP = `import { existsSync, writeFileSync } from "node:fs";
import { App, TerraformStack } from "${REPO}/dist/stacks/cdktf.js";
import { Deployment, synthesize } from "${REPO}/dist/stacks/index.js";
const { RELEASE, IMAGE = "team/app:1.4.2", SECRETS = "a.env", STACK = "production", OWN_APP, HOLD } = process.env;
const description = { domain: "example.com", secretsFile: SECRETS, app: { image: IMAGE || undefined, env: { RELEASE } } };
if (OWN_APP) {
  const app = new App();
  new Deployment(new TerraformStack(app, STACK), description);
  app.synth();
} else synthesize({ [STACK]: description });
if (HOLD) {
  writeFileSync(HOLD, "");
  const timer = setInterval(() => (!existsSync(HOLD) || existsSync(HOLD + ".done")) && clearInterval(timer), 50);
}`;

const project = new Project({ RELEASE: "first" })
  .write("main.mjs", APP)
  .write("a.env", "EDGE_SECRET=from-a")
  .write("b.env", "EDGE_SECRET=from-b");
afterAll(() => project.remove());

async function held(name, program, args, env) {
  const command = project.start(program, args, { env: { HOLD: name, ...env } });
  await vi.waitFor(() => expect(existsSync(project.path(name)), command.output()).toBe(true), 120_000);
  return command;
}

describe("while a cdktf deploy runs", () => {
  const files = () =>
    [
      "cdktf.out/manifest.json",
      "cdktf.out/stacks/production/cdk.tf.json",
      ".firsthop/production.dotenv.json",
    ].map((file) => project.read(file));
  const synth = (env) => project.run("node", ["main.mjs"], { env });
  let deploy, written;

  beforeAll(async () => {
    deploy = await held("deploy", "cdktf", ["deploy", "production", "--var", "EDGE_SECRET=hunter2"]);
    written = files();
  });
  afterAll(() => deploy.child.kill("SIGKILL"));

  test("a deploy of another release is refused, and told why", async () => {
    const { code, output } = await project.startDeploy("production", { env: { RELEASE: "second" } }).done;
    expect(files()).toEqual(written);
    expect(code).toBe(1);
    expect(output).toContain(`"cdktf deploy" (process ${deploy.child.pid}) is running in this checkout`);
    expect(output).not.toContain("hunter2");
  });

  test.for([
    ["other secrets", { SECRETS: "b.env" }],
    ["no image", { IMAGE: "" }],
    ["other stacks", { STACK: "staging" }],
    ["an App of the user's own", { RELEASE: "second", OWN_APP: "1" }],
  ])("so is a synth with %s", async ([, env]) => {
    expect(await synth(env)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Wait for it to end"),
    });
    expect(files()).toEqual(written);
  });

  test("cdktf may synthesize the same, and firsthop's commands anything", async () => {
    const env = { RELEASE: "second", SECRETS: "b.env" };
    const outcomes = [project.run("cdktf", ["synth"]), project.run("firsthop", ["check"], { env })];
    (await Promise.all(outcomes)).forEach(succeeded);
    expect(files()).toEqual(written);
  });

  test("its claim ends with it, even on kill -9", async () => {
    deploy.child.kill("SIGKILL");
    await once(deploy.child, "exit");
    succeeded(await synth({ RELEASE: "second" }));
    expect(files()[1]).toContain("RELEASE=second");
  });
});

test("each of firsthop's commands reads its own synth", async () => {
  const first = await held("check", "firsthop", ["check"]);
  const second = await project.run("firsthop", ["check"], { env: { STACK: "staging" } });
  project.write("check.done", "");
  expect([succeeded(await first.done), succeeded(second)]).toEqual([
    expect.stringMatching(
      /^production: no findings\n {2}Warning: The backups of production are on its host alone/,
    ),
    expect.stringMatching(/^staging: no findings\n/),
  ]);
});

test.for([
  ["/proc", fromProc],
  ["ps", fromPs],
])("%s finds a process for as long as it runs", async ([, find]) => {
  const { child, done } = start("sleep", ["60"]);
  const found = find(child.pid);
  expect(found).toMatchObject({
    parent: process.pid,
    commandLine: "sleep 60",
    started: expect.stringMatching(/^\w+$/),
  });
  expect(find(child.pid)).toEqual(found);
  child.kill();
  await done;
  expect(find(child.pid)).toBeUndefined();
});
