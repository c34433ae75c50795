/** app.send, over SSH. The laptop is a second engine, and a third has the other image store. */
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { containers, docker, everything, HOST, IMAGES, labHost, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { must, REPO } from "../support/run.ts";
import { startSshd } from "../support/sshd.ts";

const NAME = "firsthop-sent";
const IMAGE = "team/site:1.0.0";
const LAPTOP = process.env.DOCKER_HOST.replace("/1/", "/2/");
const OTHER_LAB = `${process.env.FIRSTHOP_LAB}x`;
const OTHER_LAPTOP = process.env.DOCKER_HOST.replace(/[^/]+\/1\//, `${OTHER_LAB}/1/`);
const NO_ENGINE = "unix:///nonexistent";
const REFUSAL = /is built for linux\/arm64, and the host is linux\/amd64.*--platform linux\/amd64/;

const project = new Project({ ...SECRETS, DOCKER_HOST: LAPTOP });
let sshd, isContainerd;

const on = (engine, ...args) => docker("--host", engine, ...args);
const page = async () => (await send("http://app.test:8176/", { to: HOST, from: newClient() })).text;
const ids = async () => (await containers(NAME)).map(({ Id }) => Id).sort();
const copy = (image, from, to) =>
  must("sh", ["-c", 'docker -H "$1" save "$0" | docker -H "$2" load', image, from, to]);
const sentBytes = (output) => {
  const [, count, unit] = /Sent ([\d.]+) (\w+)/.exec(output);
  return count * { B: 1, kB: 1e3, MB: 1e6 }[unit];
};

function describe(app = {}, more = {}) {
  const settings = { image: IMAGE, send: true, healthPath: "/", limiter: false, ...app };
  return project.describe({
    sent: fixtureEnvironment(8176, { ...sshd.settings, postgres: false, app: settings, ...more }),
  });
}

function write(text) {
  project.write("site/index.html", text);
  project.write(
    "site/Dockerfile",
    `FROM --platform=linux/amd64 ${IMAGES.busybox} AS base
FROM scratch
COPY --from=base / /
COPY bulk /
COPY index.html /www/
LABEL b=2 a=1
EXPOSE 3000
CMD ["httpd", "-f", "-p", "3000", "-h", "/www"]`,
  );
}

function build(text, engine = LAPTOP, ...flags) {
  write(text);
  return on(engine, "build", "--quiet", "--tag", IMAGE, ...flags, project.path("site"));
}

async function using(engine, act) {
  project.env.DOCKER_HOST = engine;
  try {
    return await act();
  } finally {
    project.env.DOCKER_HOST = LAPTOP;
  }
}

/** Its programs may have to be fetched, and the lab has no route out. */
function otherLab(script) {
  const env = { FIRSTHOP_LAB: OTHER_LAB, FIRSTHOP_LAB_ENGINE: isContainerd ? "stable" : "current" };
  const home = `--net=${process.env.FIRSTHOP_HOME_NETWORK}`;
  return must("nsenter", [home, "bash", "-c", `. lab/lab.sh; ${script}`], { cwd: REPO, env });
}

beforeAll(async () => {
  isContainerd = (await docker("info")).includes("io.containerd.snapshotter");
  sshd = await startSshd(2276);
  await Promise.all([labHost("bare", "2"), otherLab("engine_install; engine_up 1")]);
  for (const engine of [LAPTOP, OTHER_LAPTOP]) await copy(IMAGES.busybox, process.env.DOCKER_HOST, engine);
  mkdirSync(project.path("site"));
  project.write("site/bulk", randomBytes(8e6));
  await describe().init("sent");
});

afterAll(async () => {
  await Promise.all([sshd.stop(), wipe(NAME), labHost("stop", "2"), otherLab("lab_down")]);
  project.remove();
});

test("a first deploy of the wrong architecture is refused by name, and starts nothing", async () => {
  await build("foreign", LAPTOP, "--platform=linux/arm64");
  const { code, output } = await describe().tryApply("sent");
  expect(output).toMatch(REFUSAL);
  expect(code).toBe(1);
  expect(await ids()).toEqual([]);
});

test("an image is sent, and again when its tag is rebuilt, less the layers that the host has", async () => {
  await build("first");
  expect(sentBytes(await describe().deploy("sent"))).toBeGreaterThan(8e6);
  expect(await page()).toBe("first");
  expect(await project.pendingChanges("sent")).toBe("");

  await build("second");
  const bytes = sentBytes(await project.apply("sent"));
  expect(await page()).toBe("second");
  expect(bytes).toBeLessThan(1e5);
  expect(await docker("images", "--quiet", IMAGE)).toBe("");
  expect(await docker("images", "--quiet", "--filter", "dangling=true", "--filter", "label=a=1")).toBe("");
  expect(readdirSync(project.path("cdktf.out/stacks/sent/.terraform")).join()).not.toContain(".tar");
});

test("one image is the same in either store, and is sent from either", async () => {
  await build("second");
  await describe().apply("sent");
  await copy(IMAGE, LAPTOP, OTHER_LAPTOP);
  const idOn = (engine) => on(engine, "inspect", "--format", "{{.Id}}", IMAGE);
  await using(OTHER_LAPTOP, async () => {
    succeeded(await project.synth());
    expect(await project.pendingChanges("sent")).toBe("");

    await build("third", OTHER_LAPTOP);
    expect(await project.apply("sent")).toContain("Sent ");
    expect(await page()).toBe("third");
    expect((await containers(NAME, "app"))[0].Image).not.toBe(await idOn(OTHER_LAPTOP));
    expect(await project.pendingChanges("sent")).toBe("");

    await on(OTHER_LAPTOP, "tag", IMAGE, "team/site:1.0.1");
    const output = await describe({ image: "team/site:1.0.1" }).apply("sent");
    expect(output).toContain("The host has team/site:1.0.1 already");
    expect(output).not.toContain("Sending");
  });
});

test("a machine with no engine can look, and cannot deploy", async () => {
  await build("second");
  await describe().apply("sent");
  const git = (...args) => project.run("git", ["-c", "user.name=t", "-c", "user.email=t@test", ...args]);
  for (const args of [["init"], ["add", "cdktf.json", "main.mjs"], ["commit", "-m", "Describe"]])
    succeeded(await git(...args));
  await using(NO_ENGINE, async () => {
    for (const command of ["check sent", "plan sent --base HEAD", "status sent"])
      succeeded(await project.firsthop(...command.split(" ")));
    const drift = JSON.parse(succeeded(await project.firsthop("drift", "sent", "--json")));
    expect(drift.undeployed).toMatchObject({ changes: [], addresses: [] });

    const { code, output } = await project.tryApply("sent");
    expect(output).toContain(`app.send takes ${IMAGE} from this machine's Docker`);
    expect(output).not.toMatch(/Creating\.\.\.|Destroying\.\.\./);
    expect(code).toBe(1);
  });
});

test("the wrong architecture, sent or on the host, replaces neither the app nor a server", async () => {
  await build("second");
  await describe().apply("sent");
  const before = await ids();
  await build("foreign", LAPTOP, "--platform=linux/arm64");
  await on(LAPTOP, "tag", IMAGE, "team/foreign:1.0.0");
  await copy("team/foreign:1.0.0", LAPTOP, process.env.DOCKER_HOST);
  const pulled = { image: "team/foreign:1.0.0", send: false };
  for (const [app, more] of [[pulled], [{}, { valkey: { maxMemoryMb: 100 } }]]) {
    const { code, output } = await describe(app, more).tryApply("sent");
    expect(output).toMatch(REFUSAL);
    expect(code).toBe(1);
    expect(await ids()).toEqual(before);
  }
  expect(await page()).toBe("second");
});

test("a build runs on the laptop and leaves no image there, and a destroy needs no laptop", async () => {
  write("built");
  const cache = () => docker("system", "df", "--format", "{{.Type}} {{.TotalCount}}");
  const before = /Build Cache \d+/.exec(await cache())[0];
  await describe({ image: undefined, build: { context: "site" } }).apply("sent");
  expect(await page()).toBe("built");
  expect(await cache()).toContain(before);
  expect(await on(LAPTOP, "images")).not.toContain(NAME);
  expect(await project.pendingChanges("sent")).toBe("");

  await describe({}, { allowDataLoss: true }).synth();
  await build("last");
  await project.apply("sent");
  await using(NO_ENGINE, async () => succeeded(await project.tryDestroy("sent")));
  expect(await everything(NAME)).toEqual([]);
  expect(await docker("images", "--quiet", `${NAME}-app`)).toBe("");
});
