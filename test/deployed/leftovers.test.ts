/** What a release may remove, and what it must leave: images' volumes, secret files and built images. */
import { mkdirSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { send } from "../support/http.ts";
import { containers, docker, everything, HOST, IMAGES, newClient, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { story } from "../support/story.ts";
import { fixtureEnvironment, SECRETS } from "./fixture/index.ts";

const NAME = "firsthop-files";
const project = new Project({ ...SECRETS, TF_VAR_DROPPED: "a secret that is taken off the list" });
const page = async () => (await send("http://app.test:8170/", { to: HOST, from: newClient() })).text.trim();
const replica = async () => (await containers(NAME, "app"))[0];
const inReplica = async (...command) => docker("exec", (await replica()).Id, ...command);
const volumeAt = ({ Mounts }, path) => Mounts.find(({ Destination }) => Destination === path)?.Name;
const exists = async (volume) => (await docker("volume", "ls", "-q")).split("\n").includes(volume);
const secretVolumes = async () => (await everything(NAME)).filter((name) => name.includes("-secrets"));

/** A built image with two VOLUMEs, one of which it fills itself. It is slow to stop, as real apps are. */
function release(version, { crashes = false, app, ...changes } = {}) {
  project.write(
    "app/Dockerfile",
    `FROM ${IMAGES.busybox}
RUN mkdir -p /www /data /seeded/a && echo ${version} >/www/index.html && echo seed >/seeded/a/file && chown -R 1000 /data /seeded
VOLUME /data /seeded/
CMD ${crashes ? '["false"]' : "trap '' TERM; httpd -f -p 3000 -h /www"}`,
  );
  return project.describe({
    files: fixtureEnvironment(8170, {
      postgres: false,
      app: {
        image: undefined,
        build: { context: "app" },
        healthPath: "/",
        stopTimeout: "2s",
        secretsAsFiles: true,
        ...app,
      },
      ...changes,
    }),
  });
}

beforeAll(async () => {
  mkdirSync(project.path("app"));
  await release("v1", { app: { secrets: ["DROPPED"] } }).init("files");
  await project.apply("files");
});

afterAll(async () => {
  await wipe(NAME);
  project.remove();
});

describe("one site", () => {
  const step = story();
  let first;

  step("a deploy stops at a VOLUME that was written to, and names the path and the choices", async () => {
    first = await replica();
    await inReplica("sh", "-c", "echo precious >/data/file");
    const firsthop = async (command) => (await release("v2").run("firsthop", [command, "files"])).output;
    expect(await firsthop("plan")).toMatch(/Data at risk: \*\*yes.*starts without what is in `\/data`/s);
    expect(await firsthop("status")).toContain("has a VOLUME at /data");
    const { code, output } = await project.tryApply("files");
    expect(output).toMatch(/has written to \/data.*app\.writable.*allowDataLoss/s);
    expect(output).toContain("the image declares VOLUME /seeded,");
    expect(output).not.toContain("has written to /seeded");
    expect(code).toBe(1);
    expect([await page(), await inReplica("cat", "/data/file")]).toEqual(["v1", "precious"]);
  });

  step("a broken release changes no secret file of the serving one, and leaves none of its own", async () => {
    project.env.TF_VAR_BETTER_AUTH_SECRET = `new-${SECRETS.TF_VAR_BETTER_AUTH_SECRET}`;
    const { output } = await release("v2", { crashes: true, allowDataLoss: true }).tryApply("files");
    expect(output).toContain("crashed");
    expect(await inReplica("cat", "/run/secrets/BETTER_AUTH_SECRET")).toBe(SECRETS.TF_VAR_BETTER_AUTH_SECRET);
    expect(await secretVolumes()).toEqual([volumeAt(first, "/run/secrets")]);
  });

  step("the fix exits 0, and leaves the written volume on the host but no old secret", async () => {
    const migrate = ["sh", "-c", "echo migrated >/data/schema"];
    const output = await release("v2", { allowDataLoss: true, app: { migrate } }).apply("files");
    expect(await page()).toBe("v2");
    for (const [, source] of output.matchAll(/"docker cp (\S+) \."/g))
      await docker("cp", source, project.directory);
    expect([project.read("data/file"), project.read("data/schema")]).toEqual(["precious\n", "migrated\n"]);

    expect(await inReplica("cat", "/run/secrets/BETTER_AUTH_SECRET")).toMatch(/^new-/);
    expect(await inReplica("ls", "/run/secrets")).not.toContain("DROPPED");
    expect(await secretVolumes()).toEqual([volumeAt(await replica(), "/run/secrets")]);
    expect(await project.pendingChanges("files")).toBe("");
  });

  step(
    "a restarted replica keeps its secrets after a broken release, and a changed file counts as written",
    async () => {
      const serving = await replica();
      project.env.TF_VAR_BETTER_AUTH_SECRET = `newer-${SECRETS.TF_VAR_BETTER_AUTH_SECRET}`;
      const allowDataLoss = ["secrets.BETTER_AUTH_SECRET"];
      expect((await release("v3", { crashes: true, allowDataLoss }).tryApply("files")).output).toContain(
        "crashed",
      );
      await docker("restart", serving.Id);
      expect(await inReplica("cat", "/run/secrets/BETTER_AUTH_SECRET")).toMatch(/^new-/);

      await inReplica("sh", "-c", "echo more >>/seeded/a/file");
      expect((await release("v3", { allowDataLoss }).tryApply("files")).output).toContain(
        "has written to /seeded",
      );
      const output = await release("v3", { allowDataLoss, app: { writable: ["/data", "/seeded"] } }).apply(
        "files",
      );
      expect(output).not.toContain("the image declares");
      await vi.waitFor(async () => expect(await page()).toBe("v3"));
      expect(await exists(volumeAt(serving, "/seeded"))).toBe(true);
      expect(await exists(volumeAt(first, "/seeded"))).toBe(false);
      expect(await secretVolumes()).toEqual([volumeAt(await replica(), "/run/secrets")]);
    },
  );

  step("a destroy leaves nothing but what was written", async () => {
    succeeded(await release("v3", { allowDataLoss: true, app: { writable: ["/data", "/seeded"] } }).synth());
    succeeded(await project.terraform("files", "destroy", "-auto-approve"));
    const kept = expect.stringMatching(/^firsthop-files-kept-/);
    expect(await everything(NAME)).toEqual([kept, kept, kept]);
  });
});
