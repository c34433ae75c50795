/** The host's record of its releases, their logs, and which images it keeps. */
import { afterAll, beforeAll, expect, vi } from "vitest";
import { SECRETS } from "../deployed/fixture/index.ts";
import { containers, docker, everything, IMAGES, wipe } from "../support/lab.ts";
import { Project, succeeded } from "../support/project.ts";
import { startRegistry } from "../support/registry.ts";
import { released } from "../support/released.ts";
import { must, REPO } from "../support/run.ts";
import { story } from "../support/story.ts";
import { imageId, tinySite } from "../support/tiny-site.ts";

const ID = "past";
const REGISTRY = "127.0.0.1:5016";
const [FIRST_TOKEN, TOKEN] = ["the token that was rotated", "the token in use"];
const project = new Project({ ...SECRETS, TF_VAR_API_TOKEN: FIRST_TOKEN });
const site = tinySite(project, ID, 8216);
const BUILT = { build: { context: "site" } };
let registry;

const git = (...args) =>
  must("git", ["-C", project.directory, "-c", "user.name=t", "-c", "user.email=t@app.test", ...args]);
async function commit() {
  await git("add", "--all");
  await git("commit", "--allow-empty", "--message", "Change");
  return (await git("rev-parse", "HEAD")).slice(0, 7);
}
const outcomes = async () => (await site.releases()).map(({ outcome }) => outcome);
const logs = async (id, ...args) => succeeded(await site.firsthop("logs", "--release", id, ...args));

/** In the registry, and not on the host. */
async function pushed(version, tag = version) {
  const name = `${REGISTRY}/site:${tag}`;
  await registry.push(await site.image(version, "draft:1"), name);
  await docker("rmi", "draft:1");
  return name;
}

/** A release is listed only once it has ended, ahead of those `before`. */
async function interruptMigration(app, before) {
  succeeded(await site.describe({ ...app, migrate: ["sleep", "300"] }, { allowDataLoss: true }).synth());
  const deploy = project.start("terraform", [`-chdir=cdktf.out/stacks/${ID}`, "apply", "-auto-approve"]);
  await vi.waitFor(() => docker("top", `${site.name}-migrate`), { timeout: 240_000, interval: 500 });
  expect(await outcomes()).toEqual(before);
  deploy.child.kill("SIGINT");
  await deploy.done;
  await expect.poll(outcomes, { timeout: 60_000 }).toEqual(["interrupted", ...before]);
}

beforeAll(async () => {
  registry = await startRegistry(project, REGISTRY, { launcher: [`${REPO}/lab/host`, "inside", "1"] });
  project.write(".gitignore", "cdktf.out\n.firsthop\nregistry-*\n*.tfstate*\n");
  await git("init");
});

afterAll(async () => {
  registry.stop();
  await wipe(site.name);
  project.remove();
});

const step = story();

step("a release from before the record appears, with its image and logs, once it is replaced", async () => {
  project.use(released());
  await site.write("v0").describe(BUILT).init(ID);
  await project.apply(ID);
  const [old] = await containers(site.name, "app");

  project.use(REPO).env.TF_VAR_API_TOKEN = TOKEN;
  site.write("v1").describe({ ...BUILT, secretsAsFiles: true });
  expect((await site.firsthop("releases")).stdout).toContain("no record");
  const hash = await commit();
  await docker("stop", `${site.name}-edge`);
  await project.apply(ID);

  const [serving, replaced, ...more] = await site.releases();
  expect(more).toEqual([]);
  expect(serving).toMatchObject({ outcome: "serving", commit: hash, isRollback: false });
  expect(replaced).toMatchObject({ outcome: "replaced", imageId: old.Image, hasLogs: true });
  expect(await imageId(replaced.keptAs)).toBe(old.Image);
  expect(await logs(replaced.id)).toMatch(/started v0 with \*\*\*\n.* stopping\n$/);
  expect(await logs(serving.id)).toMatch(/started v1.*read \*\*\*\n$/s);
  expect((await site.firsthop("status")).stdout).toContain(serving.id);
});

step("a new commit alone is no change, and the record is no drift", async () => {
  await commit();
  succeeded(await project.synth());
  expect(await project.pendingChanges(ID)).toBe("");
  succeeded(await site.firsthop("drift"));
});

step("a rollback needs no source, status says so, and the code can be rolled forward to", async () => {
  const [v1, v0] = await site.releases();
  succeeded(await project.startShipping("rollback", ID).done);
  expect(await site.version()).toBe("v0");
  const [back, left] = await site.releases();
  expect(back).toMatchObject({ outcome: "serving", isRollback: true, image: v0.image, imageId: v0.imageId });
  expect(back.commit).toBeUndefined();
  // Terraform has removed the build's own tag.
  expect([await imageId(v1.image), await imageId(left.keptAs)]).toEqual([undefined, v1.imageId]);
  expect(await logs(v1.id)).toContain("read ***");

  site.describe(BUILT);
  expect(await site.firsthop("status")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("behind the code"),
  });
  await project.apply(ID);
  expect(await site.version()).toBe("v1");
  expect((await site.firsthop("status")).stdout).not.toContain("behind the code");
  expect((await site.releases())[0].commit).toBe(`${(await git("rev-parse", "HEAD")).slice(0, 7)}-dirty`);
});

step("each failure is listed, with logs that are bounded and masked, and so is an interruption", async () => {
  const image = await pushed("bad", "0.0.1");
  site.describe({ image, replicas: 2, env: { CRASH: "1" } });
  for (let count = 0; count < 2; count++) expect((await project.tryApply(ID)).code).toBe(1);
  const [second, first] = await site.releases();
  expect(second).toMatchObject({ id: `${first.id}-2`, outcome: "failed", image });
  expect(await logs(first.id, "app")).toMatch(/^\S+ app-\w+ no database$/m);
  expect(await logs(first.id, "deploy", "--tail", "1")).toMatch(/^\S+ deploy .*\n$/);

  expect((await site.describe({ image, env: { CRASH: "1", CHATTER: "900" } }).tryApply(ID)).code).toBe(1);
  const saved = await logs((await site.releases())[0].id, "--tail", "9999", "--json");
  expect(saved).toContain("crashed");
  expect(saved.length).toBeGreaterThan(2 ** 19);
  expect(saved.length).toBeLessThanOrEqual(2 ** 20);

  const migrate = ["sh", "-c", 'echo "refused $API_TOKEN"; exit 4'];
  expect((await site.describe({ image, migrate }).tryApply(ID)).code).toBe(1);
  expect(await logs((await site.releases())[0].id)).toMatch(/migration exited with 4.*refused \*\*\*/s);

  const before = [...Array(4).fill("failed"), "serving", ...Array(3).fill("replaced")];
  await interruptMigration({ image }, before);

  const volumes = (await everything(site.name)).filter((name) => /-(logs|history)-/.test(name));
  const mounts = volumes.flatMap((name) => ["--volume", `${name}:/saved/${name}:ro`]);
  const onHost =
    (await docker("run", "--rm", ...mounts, IMAGES.busybox, "sh", "-c", "cat /saved/*/*")) +
    (await docker("volume", "inspect", ...volumes));
  expect(onHost).toContain("started v0");
  for (const secret of [FIRST_TOKEN, TOKEN, ...Object.values(SECRETS)]) expect(onHost).not.toContain(secret);
});

step(
  "older images go, but never one that was there, is tagged, is in use or is another environment's",
  async () => {
    const ship = async (image) => {
      await site.describe({ image }).apply(ID);
      return imageId(image);
    };
    const local = await site.image("local", "team/by-hand:1.0.0");
    // The interrupted migration's container holds its image until the next migration.
    await site.describe({ image: local, migrate: ["true"] }).apply(ID);
    const [plain, moved, tagged, used, shared] = [{}, {}, {}, {}, {}];
    for (const [version, each] of Object.entries({ plain, moved, tagged, used, shared })) {
      each.name = await pushed(version, `1.0.0-${version}`);
      each.id = await ship(each.name);
    }
    await docker("tag", local, moved.name);
    await docker("tag", tagged.name, "mine:1");
    await docker("create", "--name", "not-firsthops", used.name);
    const othersTag = `firsthop-other-app:kept-${shared.id.slice(7, 19)}`;
    await docker("tag", shared.name, othersTag);

    const later = [];
    for (const number of [1, 2, 3, 4, 5]) later.push(await ship(await pushed(`l${number}`, `2.0.${number}`)));
    const gone = [plain.id, moved.id, tagged.name, `${REGISTRY}/site:0.0.1`];
    const staying = [local, moved.name, "mine:1", used.name, shared.name, ...later];
    for (const name of gone) expect(await imageId(name), name).toBeUndefined();
    for (const name of staying) expect(await imageId(name), name).toBeDefined();
    const releases = await site.releases();
    expect(releases.filter(({ keptAs }) => keptAs).map((each) => each.imageId)).toEqual(later.toReversed());
    const tooOld = await site.firsthop("logs", "--release", releases.at(-1).id);
    expect(tooOld).toMatchObject({ code: 1, stderr: expect.stringContaining("has no logs") });

    await docker("rm", "not-firsthops");
    await docker("rmi", othersTag);
    await site.describe({ image: `${REGISTRY}/site:2.0.5` }, { allowDataLoss: true }).synth();
    succeeded(await project.terraform(ID, "destroy", "-auto-approve"));
    expect(await everything(site.name)).toEqual([]);
    expect(await docker("images", "-q", `${site.name}-app`)).toBe("");
    for (const name of [used.id, shared.id, ...later.slice(0, -1)])
      expect(await imageId(name)).toBeUndefined();
    for (const name of [local, "mine:1", later.at(-1)]) expect(await imageId(name), name).toBeDefined();
  },
);

step("a destroy leaves nothing of an environment that never served", async () => {
  site.write("broken").describe({ ...BUILT, env: { CRASH: "1" } }, { allowDataLoss: true });
  expect((await project.tryApply(ID)).output).toContain("crashed");
  await interruptMigration(BUILT, ["failed"]);
  succeeded(await project.terraform(ID, "destroy", "-auto-approve"));
  expect(await everything(site.name)).toEqual([]);
});
