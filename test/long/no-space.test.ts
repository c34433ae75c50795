/** A running site on a second engine, whose data and temporary files are on a file system that fills up to its last block. */
import { mkdirSync, rmSync, statfsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { valkeyCli } from "../../valkey/scripts.ts";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { send } from "../support/http.ts";
import { docker, IMAGES, labHost, OUTSIDE } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { ALERTS, startReceiver } from "../support/receiver.ts";
import { must, REPO, start } from "../support/run.ts";
import { story } from "../support/story.ts";

const ENGINE = process.env.DOCKER_HOST.replace("/1/", "/3/");
const DATA = ENGINE.replace("unix://", "").replace("docker.sock", "data");
const NAME = "firsthop-brim";
const PORT = 8178;

const receiver = await startReceiver(OUTSIDE);
const project = new Project({ ...SECRETS, ...receiver.secrets });
const step = story();
const there = (...args) => docker("--host", ENGINE, ...args);
const inside = (role, ...command) => there("exec", `${NAME}-${role}`, ...command);
const sql = (text) => inside("postgres", "psql", "-XAtc", text, "app");
const visit = () => send(`http://app.test:${PORT}/passwd`, { to: "198.51.100.13" });
const patiently = (check, timeout = 90_000) => vi.waitFor(check, { timeout, interval: 1000 });
let committed = 0;

/** As root, so the blocks that ext4 reserves go too. */
async function fill() {
  const script = `for size in 64M 1M 4K; do
    while fallocate --length $size "$(mktemp -p "$0")"; do :; done; sync --file-system "$0"
  done; cat /dev/zero >>"$0/rest"`;
  mkdirSync(`${DATA}/filler`, { recursive: true });
  await start("sh", ["-c", script, `${DATA}/filler`]).done;
  expect(statfsSync(DATA).bavail).toBe(0);
}

async function pidOf(role, program) {
  const processes = await there("top", `${NAME}-${role}`, "-o", "pid,comm");
  return Number(new RegExp(`^(\\d+) +${program}`, "m").exec(processes)[1]);
}

beforeAll(async () => {
  mkdirSync(DATA, { recursive: true });
  await must("mkfs.ext4", ["-q", project.path("disk"), "4G"]);
  await must("mount", ["-o", "loop", project.path("disk"), DATA]);
  // Each "docker exec" writes a file there, as it does in /tmp on a real host.
  mkdirSync(`${DATA}/run`);
  await must(`${REPO}/lab/host`, ["bare", "3"], { env: { XDG_RUNTIME_DIR: `${DATA}/run` } });
  const images = [IMAGES.busybox, IMAGES.traefik, IMAGES.valkey, IMAGES.postgres, IMAGES.node];
  await must("sh", ["-c", 'docker save "$@" | docker -H "$0" load', ENGINE, ...images]);
  const site = { image: IMAGES.busybox, command: ["httpd", "-f", "-p", "3000", "-h", "/etc"] };
  const app = { ...site, healthPath: "/passwd", limiter: false };
  await project
    .describe({ brim: fixtureEnvironment(PORT, { engine: ENGINE, app, alerts: ALERTS }) })
    .apply("brim");
});

afterAll(async () => {
  await labHost("stop", "3");
  await must("umount", ["--lazy", DATA]);
  project.remove();
  receiver.stop();
});

step("Postgres gives up on a full disk", async () => {
  await sql("CREATE TABLE rows (n int, body text)");
  await inside("valkey", ...valkeyCli("SET", "kept", "yes"));
  const writer = start("docker", [
    ...["--host", ENGINE, "exec", `${NAME}-postgres`, "sh", "-c"],
    `n=0; while :; do
      psql -XAtqc "INSERT INTO rows VALUES ($((n += 1)), 'x') RETURNING 'committed'" app || exit
      psql -XAtqc "SELECT pg_switch_wal()" app >/dev/null; sleep 0.3
    done`,
  ]);
  await patiently(async () => expect(Number(await sql("SELECT count(*) FROM rows"))).toBeGreaterThan(1));
  await fill();
  const { output } = await writer.done;
  expect(output).toMatch(/No space left on device/);
  committed = output.match(/^committed$/gm).length;
  // What Postgres frees as it gives up is taken too, and it has the time to fail at recovering.
  for (let round = 0; round < 8; round++) await fill().then(() => sleep(1000));
});

step("status says that the disk is full, and so does one alert", async () => {
  await fill();
  const { code, output } = await project.firsthop("status", "brim");
  expect([code, output]).toEqual([
    2,
    expect.stringMatching(/^brim .*: 1 problem\n {2}- The host's disk is full/),
  ]);
  await patiently(() => expect(receiver.summary()).toEqual(["firing disk:full"]), 180_000);
});

step("Valkey and Traefik are started again while it is still full", async () => {
  for (const [role, program] of Object.entries({ edge: "traefik", valkey: "valkey-server" })) {
    const pid = await pidOf(role, program);
    process.kill(pid, "SIGKILL");
    await patiently(async () => expect(await pidOf(role, program)).not.toBe(pid));
  }
  await patiently(async () => expect((await visit()).status).toBe(200));
});

step("maintenance goes on and off, again and again", async () => {
  project.write("page.html", `<h1>Back soon</h1>${" ".repeat(250_000)}`);
  for (let round = 0; round < 2; round++) {
    await fill();
    await expect(inside("edge", "true")).rejects.toThrow(/no space left on device/);
    succeeded(await project.firsthop("maintenance", "brim", "on", "--page", "page.html"));
    expect(await visit()).toMatchObject({ status: 503, text: project.read("page.html") });
    await fill();
    succeeded(await project.firsthop("maintenance", "brim", "off"));
    expect((await visit()).status).toBe(200);
  }
});

step("once there is room, the stores are back with all that was committed", async () => {
  rmSync(`${DATA}/filler`, { recursive: true });
  const freed = Date.now();
  await patiently(() => sql("INSERT INTO rows VALUES (0, 'after')"));
  console.log(`Postgres took a write ${Date.now() - freed} ms after the disk was freed`);
  expect(Number(await sql(`SELECT count(*) FROM rows WHERE n BETWEEN 1 AND ${committed}`))).toBe(committed);
  await patiently(() => inside("valkey", ...valkeyCli("SET", "after", "yes")));
  expect(await inside("valkey", ...valkeyCli("GET", "kept"))).toBe("yes");
  succeeded(await project.firsthop("drift", "brim"));
});

step("the alert ends, and the heartbeat resumes until the engine stops", async () => {
  await patiently(
    () => expect(receiver.summary()).toEqual(["firing disk:full", "resolved disk:full"]),
    240_000,
  );
  const beats = receiver.heartbeats.length;
  await patiently(() => expect(receiver.heartbeats.length).toBeGreaterThan(beats));
  await labHost("stop", "3");
  const last = receiver.heartbeats.length;
  await sleep(70_000);
  expect(receiver.heartbeats).toHaveLength(last);
});
