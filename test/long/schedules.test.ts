/** Schedules on a real engine and the real clock, in an image with no shell. */
import { mkdirSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, everything, HOST, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-cron";
const IMAGE = "firsthop-lab/bare:1.0.0";
const TOKEN = "token-that-must-not-show-0123";
const project = new Project({ ...SECRETS, TF_VAR_MAIL_TOKEN: TOKEN });
const until = (check) => vi.waitFor(check, { timeout: 150_000, interval: 1000 });

const shell = (script) => ["/.firsthop/busybox", "sh", "-c", script];
const RARELY = { cron: "0 3 29 2 *", timeZone: "Europe/Lisbon" };
const ON_A_SWARM = { swarm: { encrypted: false } };
const SCHEDULES = {
  tick: { cron: "* * * * *", command: shell("echo $(($(date +%s) / 60)) $RELEASE >>/data/ticks; sleep 8") },
  show: { ...RARELY, command: ["/opt/env"], cpus: 0.5 },
  held: {
    ...RARELY,
    drainTimeout: "3s",
    command: shell("printf begun; while [ -e /data/hold ]; do sleep 0.2; done; exit $(cat /data/code)"),
  },
};

function release(RELEASE, app = {}, changes = {}) {
  const usual = {
    image: IMAGE,
    limiter: false,
    healthPath: "/",
    stopTimeout: "2s",
    volumes: { data: "/data" },
  };
  const env = { RELEASE, "mail.from": "it's\nme", "db.pass": { from: "valkey.password" } };
  return project.describe({
    cron: fixtureEnvironment(8171, {
      postgres: false,
      allowDataLoss: true,
      app: { ...usual, env, secrets: ["MAIL_TOKEN"], ...app },
      accessories: {
        pages: {
          image: IMAGES.busybox,
          port: 8080,
          command: ["httpd", "-f", "-p", "8080"],
          stopTimeout: "1s",
        },
      },
      schedules: SCHEDULES,
      ...changes,
    }),
  });
}

async function inApp(script) {
  const [{ Id }] = (await containers(NAME, "app")).filter(({ State }) => State.Running);
  return docker("exec", Id, ...shell(script));
}

async function ticks() {
  const lines = (await inApp("cat /data/ticks 2>/dev/null || :")).split("\n").filter(Boolean);
  return lines.map((line) => line.split(" ")).map(([minute, by]) => ({ minute: Number(minute), by }));
}

async function status() {
  const { code, stdout } = await project.firsthop("status", "cron", "--json");
  const { problems, schedules, containers } = JSON.parse(stdout);
  return { code, problems, containers, ...Object.fromEntries(schedules.map((each) => [each.name, each])) };
}

async function startHeld() {
  await inApp("touch /data/hold; echo 0 >/data/code");
  const running = project.start("node", [`${project.source}/dist/cli/main.js`, "run", "cron", "held"]);
  await until(() => expect(running.output()).toContain("Running held"));
  return running;
}

beforeAll(async () => {
  mkdirSync(project.path("image"));
  project.write(
    "image/Dockerfile",
    `FROM ${IMAGES.busybox} AS parts
RUN mkdir -p /out/opt /out/www && cp /bin/busybox /out/opt/env && ln /out/opt/env /out/opt/httpd && echo hi >/out/www/index.html
FROM scratch
COPY --from=parts /out /
ENTRYPOINT ["/opt/env", "VIA=the image's entry point"]
STOPSIGNAL SIGQUIT
CMD ["/opt/httpd", "-f", "-p", "3000", "-h", "/www"]`,
  );
  await docker("build", "--quiet", "--tag", IMAGE, project.path("image"));
  succeeded(await release("r0").synth());
  succeeded(await project.terraform("cron", "init"));
  await project.apply("cron");
});

afterAll(async () => {
  if ((await docker("info", "--format", "{{.Swarm.LocalNodeState}}")) === "active") {
    await docker("swarm", "leave", "--force");
    await until(async () => expect(await containers(NAME)).toEqual([]));
  }
  await wipe(NAME);
  project.remove();
});

describe("a site with schedules", () => {
  const step = story();

  step("a run by hand has the app's environment and entry point, and shows no secret", async () => {
    const { code, output } = await project.firsthop("run", "cron", " Show");
    for (const line of ["VIA=the image's entry point", "mail.from=it's\nme", "db.pass=***", "MAIL_TOKEN=***"])
      expect(output).toContain(`${line}\n`);
    expect(output).not.toMatch(/token-that|test-valkey|EDGE_SECRET|firsthop: /);
    expect([code, output.trim().split("\n").at(-1)]).toEqual([0, expect.stringMatching(/^show succeeded/)]);
    expect((await project.firsthop("logs", "cron", "schedule-show")).output).toContain("MAIL_TOKEN=***");
    const inside = await project.firsthop("exec", "cron", "schedule-show", "--", "/opt/env");
    expect(inside.output).toContain("FIRSTHOP_SCHEDULE=show");
    const [{ NetworkSettings }] = await containers(NAME, "schedule");
    expect(NetworkSettings.Networks).toHaveProperty(`${NAME}-accessories`);
    const unknown = await project.firsthop("run", "cron", "nope");
    expect([unknown.code, unknown.output]).toEqual([1, expect.stringContaining("held, show, tick")]);
  });

  step("a second run is refused, and a failure shows in status until a run succeeds", async () => {
    const first = await startHeld();
    const second = await project.firsthop("run", "cron", "held");
    expect([second.code, second.output]).toEqual([1, expect.stringContaining("another is still going")]);
    await inApp("echo 7 >/data/code; rm /data/hold");
    expect(await first.done).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/^begun\nheld failed with exit code 7/),
    });
    expect(await status()).toMatchObject({ code: 2, problems: [expect.stringContaining("exit code 7")] });
    await inApp("echo 0 >/data/code");
    const again = await project.firsthop("run", "cron", "held", "--json");
    expect(JSON.parse(again.stdout)).toMatchObject({ outcome: "succeeded", exitCode: 0, output: "begun" });
    const { code, containers } = await status();
    expect([code, containers.filter(({ limiter }) => limiter)]).toEqual([0, []]);
    const { output } = await project.firsthop("status", "cron");
    expect(output).toMatch(new RegExp(`${NAME}-accessory-pages +healthy .* ${IMAGES.busybox}\n`));
    expect(output).toMatch(
      /Schedule held \(Europe\/Lisbon\): last run .* succeeded after .*; next \w+ 29 Feb/,
    );
  });

  step("plan and drift are clean, and a stopped scheduler is seen and repaired", async () => {
    const plan = await project.firsthop("plan", "cron");
    expect(plan.output).toMatch(/No changes.*Next runs.*`show`.*Lisbon\): \w+ 29 Feb 20\d\d at 03:00, then/s);
    succeeded(await project.firsthop("drift", "cron"));
    const { Id } = (await containers(NAME, "schedule")).find(({ Name }) => Name.includes("show"));
    await docker("stop", Id);
    expect(await status()).toMatchObject({ code: 2, show: { last: { outcome: "succeeded" } } });
    expect((await project.firsthop("drift", "cron")).output).toContain("container-stopped");
    succeeded(await project.firsthop("drift", "cron", "--repair", "--yes"));
    succeeded(await project.firsthop("run", "cron", "show"));
  });

  step("a release that fails runs no job, though a tick falls in its time", async () => {
    const before = (await ticks()).length;
    const broken = { command: shell("sleep 600"), startTimeout: "62s" };
    expect((await release("broken", broken).tryApply("cron")).output).toContain("was not healthy");
    expect(new Set((await ticks()).slice(before).map(({ by }) => by))).toEqual(new Set(["r0"]));
  });

  step("it runs exactly once a minute through back-to-back releases", async () => {
    const before = (await ticks()).length;
    let releases = 0;
    while ((await ticks()).length < before + 3) await release(`r${++releases}`).apply("cron");
    const all = await ticks();
    console.log(`${releases} releases; ticks by ${all.map(({ by }) => by)}`);
    expect(all.map(({ minute }) => minute)).toEqual(all.map((_, index) => all[0].minute + index));
    expect(new Set(all.slice(before).map(({ by }) => by)).size).toBeGreaterThan(1);
    expect((await status()).problems).toEqual([]);
  });

  step("a release lets a long run finish, and may change the user and the entry point", async () => {
    const running = await startHeld();
    const app = { user: "1234:1234", entrypoint: ["/opt/env", "VIA=app.entrypoint"] };
    const command = ["/opt/httpd", "-f", "-p", "3000", "-h", "/www"];
    await release("other", { ...app, command }).apply("cron");
    await inApp("rm /data/hold");
    succeeded(await running.done);
    expect((await status()).problems).toEqual([]);
    expect(succeeded(await project.firsthop("run", "cron", "show"))).toContain("VIA=app.entrypoint\n");
  });

  step("it goes on through a move to a swarm and a release there, and repeats no tick", async () => {
    await docker("swarm", "init", "--advertise-addr", HOST);
    for (const name of ["swarm1", "swarm2"]) await release(name, {}, ON_A_SWARM).apply("cron");
    await until(async () => expect((await ticks()).at(-1).by).toBe("swarm2"));
    const minutes = (await ticks()).map(({ minute }) => minute);
    expect(minutes).toEqual([...new Set(minutes)]);
    expect(succeeded(await project.firsthop("run", "cron", "show"))).toContain(
      "VIA=the image's entry point\n",
    );
    expect((await status()).tick).toMatchObject({ isServing: true, missed: 0 });
    succeeded(await project.firsthop("drift", "cron"));
  });

  step("without schedules, nothing of them is left, and no data was at risk", async () => {
    const { output } = await release("none", {}, { ...ON_A_SWARM, schedules: {} }).firsthop("plan", "cron");
    expect(output).toContain("the schedule `tick` is removed");
    expect(output).not.toContain("DELETED");
    await project.apply("cron");
    expect((await everything(NAME)).filter((name) => name.includes("schedule"))).toEqual([]);
  });
});
