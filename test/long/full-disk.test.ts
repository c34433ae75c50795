/** A second engine, whose data is on a small file system. */
import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync, statfsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { docker, IMAGES, labHost } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { must } from "../support/run.ts";

const ENGINE = process.env.DOCKER_HOST.replace("/1/", "/3/");
const DATA = ENGINE.replace("unix://", "").replace("docker.sock", "data");
const REFUSAL =
  /disk has (29\d|30\d)\.\d MB free of \d\.\d GB, and this deploy needs 500\.0 MB.*builder prune/s;

const project = new Project(SECRETS);
const listed = async (...args) =>
  (await docker("--host", ENGINE, ...args)).split("\n").filter(Boolean).sort();
/** Apart from the idle container that holds the state. */
const ids = async () =>
  (await listed("ps", "--all", "--format", "{{.ID}} {{.Names}}", "--filter", "label=firsthop.name")).filter(
    (line) => !line.endsWith("-state"),
  );

function describe(app = {}, more = {}) {
  const site = { image: IMAGES.busybox, command: ["httpd", "-f", "-p", "3000", "-h", "/etc"] };
  const settings = { ...site, healthPath: "/passwd", limiter: false, ...app };
  const common = { engine: ENGINE, postgres: false, allowDataLoss: true };
  return project.describe({ small: fixtureEnvironment(8177, { ...common, app: settings, ...more }) });
}

async function leave(megabytes) {
  rmSync(`${DATA}/filler`, { force: true });
  await must("sync", ["--file-system", DATA]);
  const { bavail, bsize } = statfsSync(DATA);
  if (megabytes)
    await must("fallocate", ["--length", `${bavail * bsize - megabytes * 1e6}`, `${DATA}/filler`]);
}

async function refused(message) {
  const before = await ids();
  const { code, output } = await project.tryApply("small");
  expect(output).toMatch(message);
  expect(code).toBe(1);
  expect(await ids()).toEqual(before);
}

async function applyWith(env) {
  succeeded(await project.synth());
  const apply = ["-chdir=cdktf.out/stacks/small", "apply", "-auto-approve"];
  succeeded(await project.run(process.env.TERRAFORM_BINARY_NAME ?? "terraform", apply, { env }));
}

beforeAll(async () => {
  mkdirSync(DATA, { recursive: true });
  await must("mkfs.ext4", ["-q", project.path("disk"), "4G"]);
  await must("mount", ["-o", "loop", project.path("disk"), DATA]);
  await labHost("bare", "3");
  const images = [IMAGES.busybox, IMAGES.traefik, IMAGES.valkey];
  await must("sh", ["-c", 'docker save "$@" | docker -H "$0" load', ENGINE, ...images]);
  await describe().init("small");
});

afterAll(async () => {
  await labHost("stop", "3");
  await must("umount", ["--lazy", DATA]);
  project.remove();
});

test("a first deploy is refused, and goes through once there is room", async () => {
  await leave(300);
  await refused(REFUSAL);
  await leave();
  await project.apply("small");
  expect(succeeded(await project.firsthop("status", "small"))).toMatch(/Disk: \d\.\d GB free of \d\.\d GB/);
});

test("status warns while a deploy still goes through", async () => {
  await leave(1000);
  await describe({ env: { STEP: "1" } }).apply("small");
  const { code, output } = await project.firsthop("status", "small");
  expect(output).toMatch(/disk is nearly full: [\d.]+ [MG]B free/);
  expect(code).toBe(2);
});

test("neither a release nor a server is replaced on a full disk", async () => {
  await leave(300);
  describe({ env: { STEP: "2" } });
  await refused(REFUSAL);
  describe({}, { valkey: { maxMemoryMb: 100 } });
  await refused(REFUSAL);
});

test("an image to send counts, and is not sent", async () => {
  mkdirSync(project.path("big"));
  project.write("big/bulk", randomBytes(40e6)).write("big/Dockerfile", `FROM ${IMAGES.busybox}\nCOPY bulk /`);
  await docker("build", "--quiet", "--tag", "team/big:1.0.0", project.path("big"));
  const images = () => listed("images", "--all", "--quiet");
  const before = await images();
  await leave(550);
  describe({ image: "team/big:1.0.0", send: true });
  await refused(/needs 5[89]\d\.\d MB: \d+\.\d MB to receive and unpack the image, and 500\.0 MB to spare/);
  expect(await images()).toEqual(before);
});

test("a deploy that waives the margin, a rollback, a repair and a destroy go through", async () => {
  await leave(100);
  const source = await docker("--host", ENGINE, "create", IMAGES.busybox, "true");
  await docker("--host", ENGINE, "commit", source, "team/other:1.0.0");
  describe({ image: "team/other:1.0.0" });
  await applyWith({ FIRSTHOP_SPARE_MB: "0" });
  succeeded(await project.startShipping("rollback", "small").done);
  await docker("--host", ENGINE, "stop", "firsthop-small-valkey");
  succeeded(await project.firsthop("drift", "small", "--repair", "--yes"));
  succeeded(await project.tryDestroy("small"));
  expect(await listed("ps", "--all", "--quiet", "--filter", "label=firsthop.name")).toEqual([]);
});
