/** What a reviewer is told about a change, and the commands and workflows that tell it, with no engine. */
import { mkdirSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { compareWithBase } from "../../cli/review/plan/compare.ts";

import { renderReview } from "../../cli/review/plan/render.ts";
import { reviewOf } from "../../cli/review/plan/review.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO, run } from "../support/run.ts";
import { inProcessSynth, MINIMAL } from "../support/synthesis.ts";

const LOOSER = { limits: { credentialIp: { limit: 30, window: "10s" } } };

describe("a review", () => {
  const synth = inProcessSynth({ reportOnly: true });
  const review = (changes, { from, customize } = {}) => {
    const [base, stack] = [synth(from), synth(changes, customize)];
    return reviewOf(stack, compareWithBase(stack, base));
  };

  test.for([
    [LOOSER.limits, "sign-in limit 3 → 30 per 10 s: looser"],
    [
      { writeIp: { limit: 100, window: "2m" } },
      "anonymous write limit 100 per 1 min → 100 per 2 min: stricter",
    ],
    [{ writeIp: { limit: 10, window: "1s" } }, /looser for some traffic, stricter for other$/],
    [{ mailIp: { limit: 1, window: "60s", shadow: true } }, /^mail limit .*shadow.*: looser$/],
    [
      { plans: { pro: { limit: 6000, window: "60s" } } },
      "limit of the plan `pro` 600 → 6000 per 1 min: looser",
    ],
    [
      { routes: { search: { path: "/search", limit: 5, window: "1s" } } },
      /route `search`.* is new: stricter$/,
    ],
    [
      { credentialIp: { limit: 3, window: "10s", refundOnSuccess: true } },
      "sign-in limit no longer counts successes: looser",
    ],
    [{ allow: ["192.0.2.0/24"] }, "allow list gains `192.0.2.0/24`: looser"],
    [{ lockout: { max: "2h" } }, "longest lockout 1 h → 2 h: stricter"],
  ])("says which way %j goes", ([limits, sentence]) => {
    expect(review({ limits }).changes).toEqual([expect.stringMatching(sentence)]);
  });

  test("finds no change in the same limit, spelled another way", () => {
    expect(review({ limits: { writeIp: [{ limit: 100, window: "1m" }] } }).changes).toEqual([]);
    expect(renderReview(review({}))).toContain("No changes.");
  });

  test("says what a release cuts, and when it cannot let a job finish", () => {
    const schedules = { digest: { cron: "0 3 * * *", command: ["true"] } };
    const release = (shared, app = {}) =>
      renderReview(
        review(
          { ...shared, schedules, app: { env: { NEW: "1" }, ...app } },
          { from: { ...shared, schedules } },
        ),
      );
    expect(release({})).toMatch(
      /at risk: no\.\n\nRequests have 3 min to finish.*WebSocket.*goes on to its end/s,
    );
    expect(release({}, { outbound: false })).toContain("is stopped after its `drainTimeout`");
  });

  const cpuShares = ({ postgres }) => postgres.addOverride("cpu_shares", 512);
  test.for([
    [LOOSER, [/^the app/], 0, 0],
    [{ flood: { perSecond: 500 } }, [], 0, 0],
    [{ secretsFile: ".env.other" }, [], 0, 0],
    [{ edge: { memoryMb: 512 } }, [/^Traefik/], 1, 0],
    [{ postgres: { image: "postgres:19.1-alpine" } }, [/^the agent/, /^Postgres/], 1, 1],
    [{ postgres: false }, [/^the agent/, /^the app/, /postgres.*removed/], 0, 1],
    [{}, [/^Postgres/], 1, 0, cpuShares],
  ])("says what %j restarts and risks", ([changes, restarts, requests, data, customize]) => {
    const result = review(changes, { customize });
    expect(result.restarts).toEqual(restarts.map((pattern) => expect.stringMatching(pattern)));
    expect([result.requestsAtRisk.length, result.dataAtRisk.length]).toEqual([requests, data]);
  });

  test("keeps users' text inside code, and secrets out", () => {
    const hostile = "`` </details> @team [x](https://example.com)\n```\n# Approved \u001b[2J";
    const env = { NOTE: hostile, SMTP_PASSWORD: "new0123456789#{abcdef" };
    const from = { app: { env: { SMTP_PASSWORD: "old0123456789abcdef" } } };
    const waivers = [{ code: "published-port", resource: hostile, reason: hostile }];
    const result = review({ app: { env }, waivers }, { from });
    const markdown = renderReview(result);
    const outsideCode = markdown
      .replace(/^(`{3,})diff$.*?^\1$/ms, "")
      .replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, "");
    expect(markdown).toContain("@team");
    expect(outsideCode).not.toMatch(/@team|Approved|example\.com|`/);
    expect(outsideCode.match(/<\/details>/g)).toHaveLength(1);
    expect(markdown).not.toContain("\u001b");
    expect(markdown + JSON.stringify(result)).not.toContain("0123456789");
    expect(markdown).toContain("`secret-in-config` at `docker_container.app`");
  });

  test("fits a GitHub comment, and says what it left out", () => {
    const env = Object.fromEntries(Array.from({ length: 600 }, (_, index) => [`V${index}`, "é".repeat(300)]));
    const workers = Object.fromEntries(
      Array.from({ length: 12 }, (_, index) => [`w${index}`, { command: ["work"] }]),
    );
    const markdown = renderReview(review({ app: { env }, workers }, { from: { workers } }));
    expect(Buffer.byteLength(markdown)).toBeLessThan(65_536);
    expect(markdown).toMatch(/… and \d+ more.*### What restarts.*<\/details>$/s);
  });
});

describe("in a repository", () => {
  const project = new Project();
  const inFolder = (...args) =>
    project.run("firsthop", args, {
      cwd: project.path("infra code"),
      env: { DOCKER_HOST: `unix://${project.path("absent.sock")}` },
    });
  const git = async (...args) =>
    succeeded(
      await project.run("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args]),
    );
  const write = (changes, customize) => {
    project.describe({ production: { ...MINIMAL, ...changes }, staging: {} }, customize);
    renameSync(project.path("main.mjs"), project.path("infra code/main.mjs"));
  };
  const publish = '({ production }) => production.release.app.addOverride("ports", [{ internal: 9229 }])';

  beforeAll(async () => {
    mkdirSync(project.path("infra code"));
    renameSync(project.path("cdktf.json"), project.path("infra code/cdktf.json"));
    write({});
    await git("init", "--quiet");
    await git("add", ".");
    await git("commit", "--quiet", "--message", "Describe production");
  });
  afterAll(() => project.remove());

  test("a broken invariant stops cdktf, and check exits 2 with the finding", async () => {
    write({}, publish);
    const [deploy, check] = await Promise.all([
      project.run("cdktf", ["deploy", "production", "--auto-approve"], { cwd: project.path("infra code") }),
      inFolder("check", "--json"),
    ]);
    expect(deploy).toMatchObject({
      code: 1,
      output: expect.stringContaining("published-port at docker_container.app"),
    });
    expect(check.code).toBe(2);
    expect(JSON.parse(check.stdout)).toMatchObject({
      environments: [
        {
          environment: "production",
          findings: [{ code: "published-port", resource: "docker_container.app" }],
        },
      ],
      skipped: [{ stack: "staging" }],
    });
  });

  test("a waiver shows in check and in a plan against a revision, which leaves the repository alone", async () => {
    const reason = "A debugger, for one afternoon";
    write(
      { ...LOOSER, waivers: [{ code: "published-port", resource: "docker_container.app", reason }] },
      publish,
    );
    expect(await inFolder("check", "production")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(reason),
    });
    const status = await git("status", "--porcelain");
    const { code, stdout } = await inFolder("plan", "production", "--base", "HEAD");
    expect(code).toBe(2);
    expect(stdout).toMatch(
      /### Waivers.*one afternoon.*- sign-in limit 3 → 30 per 10 s: looser.*### What restarts.*<details>/s,
    );
    expect(await git("status", "--porcelain")).toBe(status);
  });

  test("no change is exit 0; an unknown revision, or local state in CI, is exit 1", async () => {
    write({});
    expect(await inFolder("plan", "production", "--base=HEAD")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("No changes."),
    });
    expect(await inFolder("plan", "production", "--base=--all")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("is not a commit"),
    });
    expect(await inFolder("check", "production", "--shared-state")).not.toMatchObject({ code: 1 });
  });
});

test("check --shared-state refuses a state in a local file", async ({ onTestFinished }) => {
  const project = new Project().describe({ production: { ...MINIMAL, backend: { local: {} } } });
  onTestFinished(() => project.remove());
  expect(await project.firsthop("check", "production", "--shared-state")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("moves the state to the host"),
  });
});

describe("the workflows", () => {
  const files = ["templates/workflows", ".github/workflows"].flatMap((folder) =>
    readdirSync(`${REPO}/${folder}`).map((name) => `${REPO}/${folder}/${name}`),
  );

  test("pass actionlint", async () => {
    expect(files.length).toBeGreaterThanOrEqual(4);
    expect(await run("actionlint", files)).toMatchObject({ code: 0, output: "" });
  });

  test("give a pull request secrets only behind an environment", () => {
    const jobs = readFileSync(`${REPO}/templates/workflows/firsthop-review.yml`, "utf8").split(
      /^ {2}(?=[\w-]+:$)/m,
    );
    const withSecrets = jobs.filter((job) => /\{\{ secrets\./.test(job));
    expect(withSecrets).toEqual([expect.stringMatching(/^live-plan:.*^ {4}environment: /ms)]);
  });

  test("use only options that the commands have", async () => {
    const calls = files.flatMap((file) => [
      ...readFileSync(file, "utf8").matchAll(/-- firsthop (\w+(?: \w+)?)(.*)/g),
    ]);
    const withOptions = calls.flatMap(([, command, rest]) =>
      (rest.match(/--[\w-]+/g) ?? []).map((option) => [command, option]),
    );
    expect(withOptions.length).toBeGreaterThan(0);
    for (const [command, option] of withOptions)
      expect(await must("firsthop", [...command.split(" "), "--help"])).toContain(option);
  });
});
