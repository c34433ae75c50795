/** The S3 backend as the manual has it, on a real S3 server. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { terraformBinary } from "../../cli/project/terraform/state.ts";
import { buildFixture, fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { S3_ENV, s3Tools, startS3 } from "../support/s3.ts";

const ID = "bucket";
const SUGGESTED = { bucket: "state", key: "shop", region: "us-east-1", encrypt: true, use_lockfile: true };
const project = new Project({ ...SECRETS, ...S3_ENV });
let tools, server;

function describe(changes = {}) {
  const backend = { s3: { ...SUGGESTED, ...server.settings, ...changes } };
  return project.describe({ [ID]: fixtureEnvironment(8570, { backend, postgres: false }) });
}

beforeAll(async () => {
  [tools] = await Promise.all([s3Tools(), buildFixture()]);
  server = await startS3(project, tools.minio, SUGGESTED.bucket);
});

afterAll(async () => {
  await Promise.all([server?.stop(), wipe(`firsthop-${ID}`)]);
  project.remove();
});

test("a deploy locks out a second one, and leaves its state in the bucket alone", async () => {
  await describe().init(ID);
  // It holds the lock while it waits for an answer.
  const first = spawn(terraformBinary(), ["apply", "-no-color"], {
    cwd: project.path(`cdktf.out/stacks/${ID}`),
    env: { ...process.env, ...project.env },
  });
  onTestFinished(() => first.kill());
  const ended = once(first, "close");
  let output = "";
  for (const stream of [first.stdout, first.stderr]) stream.on("data", (text) => (output += text));
  await vi.waitFor(() => expect(output).toContain("Enter a value"), 120_000);

  const second = await project.terraform(ID, "apply", "-auto-approve");
  expect(second).toMatchObject({
    code: 1,
    output: expect.stringContaining("Error acquiring the state lock"),
  });
  first.stdin.end("yes\n");
  expect((await ended)[0], output).toBe(0);

  expect(await project.pendingChanges(ID)).toBe("");
  expect(existsSync(project.path(`.firsthop/${ID}.tfstate`))).toBe(false);
  expect(JSON.parse(succeeded(await project.firsthop("drift", ID, "--json"))).drift).toEqual([]);
});

test("a Terraform too old for use_lockfile is refused with the version that it takes", async () => {
  const env = { TERRAFORM_BINARY_NAME: tools.oldTerraform };
  const refusal = {
    code: 1,
    output: expect.stringMatching(/">= 1\.10".*does not support Terraform version 1\.9/s),
  };
  describe({ key: "old" });
  expect(await project.run("firsthop", ["drift", ID], { env })).toMatchObject(refusal);
});

test("a missing region is named at synth, unless a variable gives it", async () => {
  describe({ region: undefined });
  expect(succeeded(await project.run("cdktf", ["synth"]))).toContain(`${ID}.backend.s3 has no region`);
  const env = { AWS_REGION: "us-east-1" };
  expect(succeeded(await project.run("cdktf", ["synth"], { env }))).not.toContain("region");
});
