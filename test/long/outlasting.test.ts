/** What is going on when a release is replaced: scheduled jobs, long requests and downloads. */
import { once } from "node:events";
import { get } from "node:http";
import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { fixtureEnvironment, SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, everything, HOST, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";

const NAME = "firsthop-outlast";
const PORT = 8623;
const project = new Project(SECRETS);
const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 500 });

/** `/download` never ends, and `/held` ends when the file `hold` has gone. */
const SERVER = `const { existsSync } = require("node:fs");
require("node:http").createServer((request, response) => {
  const pour = () => { while (response.write(Buffer.alloc(65536))); };
  const end = () => existsSync("/data/hold") ? setTimeout(end, 200) : response.end(process.env.RELEASE);
  if (request.url === "/download") pour(response.on("drain", pour));
  else if (request.url === "/held") end(response.flushHeaders());
  else response.end();
}).listen(3000);`;
const JOB = `echo "begun by $RELEASE"; while [ -e /data/hold ]; do sleep 0.2; done; echo "ended by $RELEASE with $(wc -c <$TOKEN_FILE)"`;

/** Each has an image and secret files of its own, which Terraform removes with it. */
function release(RELEASE, app = {}) {
  project.write("image/Dockerfile", `FROM ${IMAGES.node}\nENV RELEASE=${RELEASE}\nUSER 1000\n`);
  project.env.TF_VAR_TOKEN = `the-token-of-${RELEASE}`;
  return project.describe({
    outlast: fixtureEnvironment(PORT, {
      postgres: false,
      allowDataLoss: true,
      app: {
        image: undefined,
        build: { context: "image" },
        command: ["node", "-e", SERVER],
        limiter: false,
        replicas: 1,
        healthPath: "/",
        stopTimeout: "1s",
        volumes: { data: "/data" },
        secrets: ["TOKEN"],
        secretsAsFiles: true,
        ...app,
      },
      schedules: { held: { cron: "0 3 29 2 *", drainTimeout: "1s", command: ["sh", "-c", JOB] } },
    }),
  });
}

const firsthop = (command, ...args) => project.firsthop(command, "outlast", ...args);
const inApp = async (...command) => docker("exec", (await containers(NAME, "app"))[0].Id, ...command);
const schedulers = async () =>
  (await containers(NAME, "schedule"))
    .map(({ Name, State }) => `${Name.split(".")[1] ?? "serving"} ${State.Status}`)
    .sort();
const status = async () => JSON.parse((await firsthop("status", "--json")).stdout);

async function startJob() {
  await inApp("touch", "/data/hold");
  const running = project.start("node", [`${project.source}/dist/cli/main.js`, "run", "outlast", "held"]);
  await until(() => expect(running.output()).toContain("begun"));
  return running;
}

async function request(path) {
  const [response] = await once(
    get({ host: HOST, port: PORT, path, headers: { host: "app.test" } }),
    "response",
  );
  return response.on("error", () => {});
}

beforeAll(async () => {
  project.write("image/.keep", "");
  await release("r0").ship("outlast");
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

describe("a release", () => {
  const step = story();
  let job;

  step("leaves a job running, and so does the next, with no drift and no second run", async () => {
    job = await startJob();
    const printed = await release("r1").ship("outlast");
    expect(printed).toMatch(/Requests at risk: no.*\n +Requests have 3 min to finish/);
    expect(printed).toContain("a run that is going goes on to its end");
    await release("r2").deploy("outlast");
    expect(await schedulers()).toEqual(["finishing running", "serving running"]);
    expect(await status()).toMatchObject({ problems: [], schedules: [{ runningSince: expect.any(String) }] });
    succeeded(await firsthop("drift"));
    expect((await firsthop("run", "held")).output).toContain("another is still going");
  });

  step("records the job's end, and its container exits", async () => {
    await inApp("rm", "/data/hold");
    expect(await job.done).toMatchObject({ code: 0, output: expect.stringContaining("ended by r0 with 15") });
    await until(async () => expect(await schedulers()).toEqual(["finishing exited", "serving running"]));
    expect(await status()).toMatchObject({ problems: [], schedules: [{ last: { outcome: "succeeded" } }] });
    expect((await firsthop("logs", "schedule-held")).output).toContain("ended by r0");
    succeeded(await firsthop("drift"));
    expect((await firsthop("plan")).output).toContain("No changes");
  });

  step("closes a download that it cuts, and removes the scheduler that has finished", async () => {
    // Unread, it fills every buffer between the app and here.
    const download = await request("/download");
    const printed = await release("r3", { drainTimeout: "2s" }).ship("outlast");
    expect(printed).toContain("still has 1 open connection after app.drainTimeout (2 s)");
    expect(printed).not.toContain("may take three minutes");
    const [edge] = await containers(NAME, "edge");
    const [{ NetworkSettings }] = await containers(NAME, "app");
    const serving = NetworkSettings.Networks[`${NAME}-app`].IPAddress;
    const table = (await docker("exec", edge.Id, "netstat", "-tn")).split("\n");
    expect(table.filter((line) => /:3000 +ESTABLISHED/.test(line) && !line.includes(`${serving}:`))).toEqual(
      [],
    );
    download.resume();
    await until(() => expect(download.destroyed).toBe(true));
    expect(download.complete).toBe(false);
    expect(await schedulers()).toEqual(["serving running"]);
  });

  step("waits for a long request, and a destroy stops a job that is finishing", async () => {
    job = await startJob();
    await release("r4").ship("outlast");
    expect(await schedulers()).toEqual(["finishing running", "serving running"]);
    const held = await request("/held");
    const shipping = release("r5").startShipping("deploy", "outlast");
    await until(() => expect(shipping.output()).toContain("Waiting for at most app.drainTimeout (3 min)"));
    await inApp("rm", "/data/hold");
    expect((await held.toArray()).join("")).toBe("r4");
    succeeded(await shipping.done);

    job = await startJob();
    await release("r6").ship("outlast");
    succeeded(await project.tryDestroy("outlast"));
    expect((await job.done).output).toContain("was cut short");
    expect(await everything(NAME)).toEqual([]);
  });
});
