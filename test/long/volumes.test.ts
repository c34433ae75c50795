/** app.volumes: taken over from the last release's anonymous ones, shared, and guarded. */
import { mkdirSync } from "node:fs";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { containers, docker, everything, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-kept";
const project = new Project(SECRETS);
const page = async () => (await send("http://app.test:8171/", { to: HOST, from: newClient() })).text.trim();
const serves = (version) => vi.waitFor(async () => expect(await page()).toBe(version), 30_000);
const inside = ({ Id }, script) => docker("exec", Id, "sh", "-ec", script);
const inApp = async (script) => inside((await containers(NAME, "app"))[0], script);
const VOLUMES = { files: "/data", seeded: "/seeded", absent: "/not/in/the/image", roots: "/empty" };

/** It counts into /data until it is stopped, and leaves the last number in its log. /seeded and /empty are root's. */
function release(version, { app, ...changes } = {}) {
  project.write(
    "app/Dockerfile",
    `FROM ${IMAGES.busybox}
RUN echo 'other:x:1500:1600::/:/bin/sh' >>/etc/passwd && mkdir -p /www /data /seeded /empty && echo seed >/seeded/file && chown 1000 /data
RUN echo ${version} >/www/index.html
VOLUME /data
CMD httpd -p 3000 -h /www; trap 'echo last >/data/stopped-$(hostname)-$(cat /www/index.html); exit' TERM; while :; do sleep 0.1; done`,
  );
  const settings = { image: undefined, build: { context: "app" }, healthPath: "/", replicas: 2, ...app };
  return project.describe({ kept: fixtureEnvironment(8171, { postgres: false, app: settings, ...changes }) });
}

beforeAll(async () => {
  mkdirSync(project.path("app"));
  await release("v1").init("kept");
  await project.apply("kept");
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

const step = story();

step("a takeover whose release fails leaves the old one serving its own files", async () => {
  const [one, other] = await containers(NAME, "app");
  await inside(one, "cd /data; mkdir -m 750 a; echo one >a/file; ln -s a/file link; echo doomed >doomed");
  await inside(other, "echo other >/data/second");
  const failing = { volumes: VOLUMES, migrate: ["sh", "-c", "touch /data/half; exit 3"] };
  const { stdout } = await release("v2", { app: failing }).firsthop("plan", "kept");
  expect(stdout).toMatch(/every request fails.*`\/data` to be taken over/);
  const { code, output } = await project.tryApply("kept");
  expect([code, output]).toEqual([
    1,
    expect.stringMatching(/previous release again.*migration exited with 3/s),
  ]);
  await serves("v1");
  await inside(one, "rm /data/doomed; echo later >/data/later");
});

step("the next takes over all that each replica wrote, up to its last moment", async () => {
  const migrate = ["sh", "-c", "cat /data/later >/not/in/the/image/migrated"];
  const workers = { count: { command: ["sh", "-c", "echo worked >>/seeded/file; sleep 9999"] } };
  const output = await release("v2", { app: { volumes: VOLUMES, migrate }, workers }).apply("kept");
  expect(output).not.toContain("Warning");
  expect(await page()).toBe("v2");
  for (const replica of await containers(NAME, "app")) {
    const files = await inside(replica, "cd /data; cat link second /not/in/the/image/migrated /seeded/file");
    expect(files.split("\n")).toEqual(["one", "other", "later", "seed", "worked"]);
  }
  expect(await inApp("stat -c %u /empty")).toBe("1000");
  expect(await inApp("stat -c '%u %a' /data/a; readlink /data/link")).toBe("1000 750\na/file");
  const listed = await inApp("ls /data");
  expect(listed.match(/^stopped-.*-v1$/gm)).toHaveLength(2);
  expect(listed).not.toMatch(/doomed|half/);
  expect(await project.pendingChanges("kept")).toBe("");
  expect((await project.firsthop("drift", "kept")).code).toBe(0);
});

step(
  "a later release keeps serving, takes nothing over again, and hands the files to a new user",
  async () => {
    await inApp("rm /data/second /not/in/the/image/migrated");
    const output = await release("v3", { app: { volumes: VOLUMES, user: "other" } }).apply("kept");
    expect(output).not.toMatch(/Stopping|Taking over/);
    expect(await inApp("touch /not/in/the/image/new; stat -c %u:%g /data/a/file; ls /data")).toMatch(
      /^1500:1600\n(?!.*second)/s,
    );
  },
);

step("a volume is neither removed nor renamed, and the site is left as it was", async () => {
  const { files, ...rest } = VOLUMES;
  for (const volumes of [{}, { ...rest, renamed: files }]) {
    const { code, output } = await release("v4", { app: { volumes, user: "other" } }).tryApply("kept");
    expect([code, output]).toEqual([1, expect.stringMatching(/app_files.*\s.*prevent_destroy/s)]);
  }
  expect([await page(), await inApp("cat /data/link")]).toEqual(["v3", "one"]);
});

step(
  "with stopFirst, the old release ends before the migration, and is back if Terraform is killed",
  async () => {
    const settings = (script) => ({
      volumes: VOLUMES,
      user: "other",
      stopFirst: true,
      migrate: ["sh", "-c", script],
    });
    succeeded(await release("v4", { app: settings("sleep 600") }).synth());
    const args = ["-chdir=cdktf.out/stacks/kept", "apply", "-auto-approve"];
    const deploy = project.start("terraform", args);
    await vi.waitFor(() => expect(deploy.output()).toContain("Migrating"), 120_000);
    deploy.child.kill("SIGKILL");
    await serves("v3");
    await inApp("rm /data/stopped-*");
    await release("v4", { app: settings("ls /data/stopped-*-v3") }).apply("kept");
    expect(await page()).toBe("v4");
  },
);

step("allowDataLoss removes one volume, after the release that used it", async () => {
  const { seeded: _, ...volumes } = VOLUMES;
  await release("v5", { app: { volumes, user: "other" }, allowDataLoss: true }).apply("kept");
  const left = (await everything(NAME)).filter((name) => name.includes("_"));
  expect(left.sort()).toEqual([`${NAME}-app_absent`, `${NAME}-app_files`, `${NAME}-app_roots`]);
  expect(await inApp("cat /data/link")).toBe("one");
});
