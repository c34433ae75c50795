/** An image that does not run firsthop's limiter: busybox's web server. */
import { afterAll, beforeAll, expect } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { containers, docker, envOf, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-plain";
const project = new Project(SECRETS);
const SERVE = `mkdir -p /www/cgi-bin; echo well >/www/healthz
printf '#!/bin/sh\\necho; env | grep ^HTTP_' >/www/cgi-bin/headers; chmod +x /www/cgi-bin/headers
cat "$BETTER_AUTH_SECRET_FILE"; echo; exec httpd -f -p 3000 -h /www`;

const described = (limiter) =>
  project.describe({
    plain: fixtureEnvironment(8185, {
      postgres: false,
      app: {
        ...{ image: IMAGES.busybox, command: ["sh", "-c", SERVE], user: "0", readOnly: false },
        ...{ limiter, replicas: 2, secretsAsFiles: true },
      },
    }),
  });
const firsthop = (command, ...args) => project.firsthop(command, "plain", ...args);
const verify = () => firsthop("verify", "--connect", HOST, "--json");
const results = ({ stdout }) => JSON.parse(stdout).checks.map(({ check, result }) => `${check} ${result}`);
const headers = async () => {
  const forged = { to: HOST, from: newClient(), headers: { "X-Firsthop-Edge": "forged" } };
  return (await send("http://app.test:8185/cgi-bin/headers", forged)).text;
};

beforeAll(async () => {
  await described(true).init("plain");
  await project.apply("plain");
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

const step = story();

step("verify points to the setting, and a plan says what it means", async () => {
  expect(await verify()).toMatchObject({ code: 2, stdout: expect.stringContaining("app.limiter: false") });
  expect(await headers()).toMatch(/HTTP_X_FIRSTHOP_EDGE=\w{64}/);
  described(false);
  expect((await firsthop("plan")).stdout).toContain("only the edge's flood limits stay in force");
});

step(
  "it gets neither the edge's proof nor the limiter's variables, and its secrets stay masked",
  async () => {
    delete project.env.TF_VAR_RATE_LIMIT_SECRET;
    await described(false).apply("plain");
    expect(await headers()).toContain("HTTP_X_REAL_IP=203.0.113.");
    expect(await headers()).not.toContain("FIRSTHOP");
    for (const replica of await containers(NAME, "app"))
      expect(Object.keys(envOf(replica)).filter((name) => /^(RATE_LIMIT|EDGE_)/.test(name))).toEqual([]);
    const log = succeeded(await firsthop("logs", "app"));
    expect(await docker("logs", (await containers(NAME, "app"))[0].Id)).toContain(
      SECRETS.TF_VAR_BETTER_AUTH_SECRET,
    );
    expect(log).not.toContain(SECRETS.TF_VAR_BETTER_AUTH_SECRET);
    succeeded(await firsthop("drift"));
  },
);

step("limits shows the flood limits alone, and has no usage to show", async () => {
  expect(
    succeeded(await firsthop("limits"))
      .trim()
      .split("\n"),
  ).toEqual([
    expect.stringMatching(/^RULE/),
    expect.stringMatching(/^flood +100 per 1 s/),
    "Only the edge's flood limits are in force: app.limiter is false.",
  ]);
  expect(await firsthop("limits", "usage", "--ip", "203.0.113.7")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("nothing counts what a client uses"),
  });
});

step("verify passes with what it can check, and fails once the app does not answer", async () => {
  const passing = await verify();
  expect([passing.code, ...results(passing)]).toEqual([
    ...[0, "tls skipped", "health passed", "limiter skipped", "forged-address skipped"],
    ...["true-address skipped", "refusal skipped", "closed-ports passed"],
  ]);
  await docker("kill", ...(await containers(NAME, "app")).map(({ Id }) => Id));
  const failing = await verify();
  expect([failing.code, results(failing)[1]]).toEqual([2, "health failed"]);
});
